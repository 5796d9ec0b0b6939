"""Write the tutorial's synthetic films. Titles, years and people correlate with the genre."""

import csv
import random
from pathlib import Path

WORDS = {
    "Horror": ["Crypt", "Scream", "Curse", "Phantom", "Cellar", "Fang"],
    "Romance": ["Kiss", "Wedding", "Letters", "Darling", "Waltz", "Promise"],
    "Western": ["Canyon", "Sheriff", "Saddle", "Outlaw", "Prairie", "Ranch"],
}
MEAN_YEAR = {"Horror": 1990, "Romance": 1985, "Western": 1965}
GENRES = list(WORDS)
FILM_COUNT, ACTORS_PER_GENRE, DIRECTORS_PER_GENRE = 600, 40, 12

rng = random.Random(1)


def sample_genre(genre, homophily):
    return genre if rng.random() < homophily else rng.choice(GENRES)


def sample_person(role, count_per_genre, genre):
    return f"{role}-{GENRES.index(genre) + len(GENRES) * rng.randrange(count_per_genre)}"


films, edges = [], set()
for number in range(FILM_COUNT):
    film, genre = f"film-{number}", rng.choice(GENRES)
    words = [rng.choice(WORDS[sample_genre(genre, 0.35)]) for _ in range(3)]
    title = "The {} {} of the {}".format(*words)
    year = min(round(rng.gauss(MEAN_YEAR[genre], 18)), 2025)
    films.append((film, "Movie", title, year, genre if rng.random() < 0.4 else ""))
    edges.add(
        (sample_person("director", DIRECTORS_PER_GENRE, sample_genre(genre, 0.7)), film, "DIRECTED")
    )
    for _ in range(3):
        edges.add(
            (sample_person("actor", ACTORS_PER_GENRE, sample_genre(genre, 0.45)), film, "ACTED_IN")
        )

people = [(name, "Person", "", "", "") for name in sorted({edge[0] for edge in edges})]
tables = {
    "nodes.csv": [("id", "kind", "title", "year", "genre"), *films, *people],
    "edges.csv": [("source", "target", "type"), *sorted(edges)],
}
for name, rows in tables.items():
    with Path(__file__).with_name(name).open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)
