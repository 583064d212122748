"""A table whose PCA is known exactly, and the means to read the command's output."""

import csv

import numpy as np

FIVE = "name,x,y\na,1,3\nb,3,1\nc,4,3\nd,5,3\ne,7,5\n"
FIVE_VALUES = np.array([[1.0, 3], [3, 1], [4, 3], [5, 3], [7, 5]])
FIVE_VARIANCES = [6, 1]
FIVE_SCORES = np.array([[-6, 3], [-4, -3], [0, 0], [2, -1], [8, 1]]) / np.sqrt(5)


def read_csv(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def numbers(rows, last):
    return np.array([[float(cell or "nan") for cell in row[-last:]] for row in rows[1:]])
