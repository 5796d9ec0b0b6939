// Fraud from known cases alone. Run it on an empty database that has the plugin and a worker, one
// statement at a time or with `cypher-shell -f`.

UNWIND range(0, 399) AS number CREATE (:Device {number: number});

// 1,000 accounts. The first 60 are fraudulent: they tend to be young, and to share 15 devices.
// Only 20 are labeled. `draws` are deterministic pseudorandom numbers in [0, 1).
MATCH (device:Device) WITH device ORDER BY device.number
WITH collect(device) AS devices
UNWIND range(0, 999) AS number
WITH devices, number, number < 60 AS isFraud,
     [k IN range(1, 4) | abs(sin(number * 12.9898 + k * 78.233)) * 43758.5453 % 1] AS draws
CREATE (account:Account {
  number: number, name: 'Account ' + number,
  ageInDays: toInteger(draws[0] * CASE WHEN isFraud THEN 400 ELSE 2000 END)
})
FOREACH (_ IN CASE WHEN number < 20 THEN [1] ELSE [] END | SET account:Fraud)
WITH *
UNWIND [toInteger(draws[1] * 400), toInteger(draws[2] * CASE WHEN isFraud AND draws[3] < 0.9 THEN 15 ELSE 400 END)] AS index
WITH DISTINCT account, devices[index] AS device
CREATE (account)-[:USES]->(device);

MATCH (account:Account) WITH account ORDER BY account.number
WITH collect(account) AS accounts
UNWIND accounts AS payer
UNWIND [37, 211] AS step
WITH payer, accounts[(payer.number * step + 501) % 1000] AS payee
CREATE (payer)-[:PAID]->(payee);

// Cross-validate the ranking on held-out fraud cases.
CALL gssl.evaluate({
  method: 'rank', classLabels: ['Fraud'], targetNodeLabels: ['Account'],
  featureProperties: ['ageInDays'], validationFolds: 3
})
YIELD auroc, top, recallAtTop
RETURN auroc, top, recallAtTop;

CALL gssl.rank.write({
  classLabels: ['Fraud'], targetNodeLabels: ['Account'], featureProperties: ['ageInDays']
})
YIELD knownCount, nodesWritten
RETURN knownCount, nodesWritten;

// The 40 highest-ranked accounts.
MATCH (account:Account) WHERE account.gssl_rank <= 40
RETURN account.number AS number, account.gssl_rank AS rank, account.gssl_score AS score
ORDER BY rank;
