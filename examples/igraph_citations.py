"""Predict the topic of each paper from the papers that it cites, along directed edges."""

import igraph as ig

import gssl_graph as gssl

citations = [
    ("survey", "pagerank"),
    ("survey", "hits"),
    ("survey", "alexnet"),
    ("thesis", "survey"),
    ("thesis", "resnet"),
    ("resnet", "alexnet"),
    ("hits", "pagerank"),
    ("thesis", "cookbook"),
]
papers = ig.Graph.TupleList(citations, directed=True)
papers.vs.find("pagerank")["topic"] = "search"
papers.vs.find("alexnet")["topic"] = "vision"

result = gssl.classify(papers, "topic", method="rendezvous", direction="out")
result.write(papers)

for paper in papers.vs:
    if result[paper.index]:
        print(f"{paper['name']}: {paper['gssl_label']} ({paper['gssl_confidence']:.2f})")
    else:
        print(f"{paper['name']}: cites nothing that has a topic")
