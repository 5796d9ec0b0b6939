"""The labeling loop on Zachary's karate club: explain, fix a label error, and add labels."""

import networkx as nx

import gssl_graph as gssl

club = nx.karate_club_graph()
true_labels = dict(club.nodes(data="club"))

# Eight members are labeled, and the label of member 6 is wrong.
labels = {member: true_labels[member] for member in (0, 1, 5, 10, 23, 32, 33)} | {6: "Officer"}
result = gssl.classify(club, labels)

print(gssl.explain(result, 16), end="\n\n")

member, predicted_class = next(iter(gssl.suspects(result).items()))
print(f"Member {member} is on file with {labels[member]}, but the graph says {predicted_class}.")
result = gssl.update(result, {member: true_labels[member]})

suggestions = gssl.suggest(result, 3)
print(f"Worth asking next: members {suggestions}.")
result = gssl.update(result, {member: true_labels[member] for member in suggestions})

correct_count = sum(result.labels[member] == true_labels[member] for member in club)
print(f"{correct_count} of {len(club)} sides are now right.")
