"""Predict how Zachary's karate club splits, with only its two leaders labeled."""

import networkx as nx

import gssl_graph as gssl

club = nx.karate_club_graph()
result = gssl.classify(club, {0: "Mr. Hi", 33: "Officer"})
result.write(club)

print(result)
print("Member 8:", club.nodes[8])
correct_count = sum(member["gssl_label"] == member["club"] for member in club.nodes.values())
print(f"{correct_count} of {len(club)} members are on the side that they really took.")
