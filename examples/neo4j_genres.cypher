// Genres as relationships, with titles as text. Run it on an empty database that has the plugin
// and a worker, one statement at a time or with `cypher-shell -f`.

UNWIND ['Western', 'Horror', 'Romance'] AS name CREATE (:Genre {name: name});

UNWIND range(0, 149) AS number CREATE (:Person {number: number, name: 'Actor ' + number});

// 900 films. A title's two words and a film's three actors each correlate with its genre.
// One film in three is labeled. `draws` are deterministic pseudorandom numbers in [0, 1).
MATCH (actor:Person) WITH actor ORDER BY actor.number
WITH collect(actor) AS actors, ['Western', 'Horror', 'Romance'] AS genres,
     [['Canyon', 'Sheriff', 'Saddle', 'Outlaw'], ['Crypt', 'Scream', 'Curse', 'Phantom'],
      ['Kiss', 'Wedding', 'Letters', 'Darling']] AS words
UNWIND range(0, 899) AS number
WITH *, number % 3 AS genreIndex, [k IN range(1, 11) | abs(sin(number * 12.9898 + k * 78.233)) * 43758.5453 % 1] AS draws
WITH *, [draw IN draws[..5] | CASE WHEN draw < 0.6 THEN genreIndex ELSE toInteger(draw * 3000) % 3 END] AS sampledGenres
CREATE (film:Movie {
  number: number,
  title: words[sampledGenres[0]][toInteger(draws[5] * 4)] + ' of the ' + words[sampledGenres[1]][toInteger(draws[6] * 4)]
})
WITH *
UNWIND [k IN range(2, 4) | actors[sampledGenres[k] + 3 * toInteger(draws[k + 5] * 50)]] AS actor
WITH DISTINCT film, actor, genres[genreIndex] AS name, draws[10] AS draw
CREATE (actor)-[:ACTED_IN]->(film)
WITH DISTINCT film, name, draw WHERE draw < 0.33
MATCH (genre:Genre {name: name})
CREATE (film)-[:IN_GENRE]->(genre);

// Estimate the accuracy by cross-validation.
CALL gssl.evaluate({
  classRelationshipType: 'IN_GENRE', targetNodeLabels: ['Movie'], nameProperty: 'name',
  featureProperties: ['title']
})
YIELD accuracy, interval, baseline
RETURN accuracy, interval, baseline;

// Write the predictions that reach an estimated precision of 0.9.
CALL gssl.classify.write({
  classRelationshipType: 'IN_GENRE', targetNodeLabels: ['Movie'], nameProperty: 'name',
  featureProperties: ['title'], precision: 0.9
})
YIELD nodesWritten, accepted
RETURN nodesWritten, accepted.threshold AS threshold;

// A copy of the genre in a property makes IN_GENRE target leakage: it determines the class, and
// the unlabeled films lack it. The relationship type is excluded, so the estimate is unbiased.
MATCH (film:Movie)-[:IN_GENRE]->(genre) SET film.genre = genre.name;

CALL gssl.evaluate({targetProperty: 'genre', targetNodeLabels: ['Movie'], featureProperties: ['title']})
YIELD accuracy, leaks
RETURN accuracy, leaks;

MATCH (film:Movie)-[prediction:gssl_IN_GENRE]->(genre:Genre)
RETURN film.number AS number, film.title AS title, genre.name AS genre, prediction.probability AS probability
ORDER BY probability DESC;
