"""Classify the cells of a grid, given as a sparse matrix, from three labeled cells."""

from scipy import sparse

import gssl_graph as gssl

ROW_COUNT, COLUMN_COUNT = 8, 30


def create_path_matrix(node_count):
    return sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(node_count, node_count))


grid = sparse.kronsum(create_path_matrix(COLUMN_COUNT), create_path_matrix(ROW_COUNT))
seeds = {0: "#", COLUMN_COUNT - 1: ".", ROW_COUNT * COLUMN_COUNT - COLUMN_COUNT // 2: "o"}
result = gssl.classify(grid, seeds, method="rendezvous")

for row in range(ROW_COUNT):
    print("".join(result.labels[row * COLUMN_COUNT + column] for column in range(COLUMN_COUNT)))
print(f"{result.probabilities.shape} probabilities, each within {result.info.error_bound:.0e}")
