PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE entries (
        space TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, expires INTEGER NOT NULL, PRIMARY KEY (space, key)
    ) WITHOUT ROWID;
INSERT INTO entries VALUES('approvals','25e2f2758b970505477aaec226f06fe7','{"id":"25e2f2758b970505477aaec226f06fe7-98a88df5","state":"pending","server":"s","method":"tools/call","target":"pay","issuer":"https://issuer.test","user":"user-1","client":"client-1","agent":"client-1","rules":["large"],"votes":[],"call_id":"097150bf08f853e410199a7a","created":"2027-01-01T04:29:53Z","expires":4952377793991,"is_repeat":false,"queue":"pending:ce2e712acce3a3c6b715df861fb332019178b8e5debd6091e3ae5ffd42e6a88a"}',4952377793991);
INSERT INTO entries VALUES('approvals','3527ec90c0df4ee9f73dc58dfd0bda85','{"id":"3527ec90c0df4ee9f73dc58dfd0bda85-583c0d4a","state":"approved","server":"s","method":"tools/call","target":"pay","issuer":"https://issuer.test","user":"user-1","client":"client-1","agent":"client-1","rules":["large"],"votes":[{"approves":true,"issuer":"https://issuer.test","user":"manager-1","roles":["manager"],"time":"2027-01-01T04:29:53Z","reason":""}],"call_id":"6abeb48f5fffd8edc810e69f","created":"2027-01-01T04:29:53Z","expires":4952377793995,"is_repeat":false,"queue":"pending:ce2e712acce3a3c6b715df861fb332019178b8e5debd6091e3ae5ffd42e6a88a"}',4952377793995);
INSERT INTO entries VALUES('approvals','5d9d8ee00c9a0c1137f7d64b8fd33a44','{"id":"5d9d8ee00c9a0c1137f7d64b8fd33a44-a28d901c","state":"rejected","server":"s","method":"tools/call","target":"pay","issuer":"https://issuer.test","user":"user-1","client":"client-1","agent":"client-1","rules":["large"],"votes":[{"approves":false,"issuer":"https://issuer.test","user":"manager-1","roles":["manager"],"time":"2027-01-01T04:29:53Z","reason":"Synthetic."}],"call_id":"a0126ed437d76f75f392c0db","created":"2027-01-01T04:29:53Z","expires":4952377793999,"is_repeat":false,"queue":"pending:ce2e712acce3a3c6b715df861fb332019178b8e5debd6091e3ae5ffd42e6a88a"}',4952377793999);
INSERT INTO entries VALUES('arguments:25e2f2758b970505477aaec226f06fe7','25e2f2758b970505477aaec226f06fe7','s1.jpijEez-oMdh_guHjXsmdZqdfhYBaxipW7BSiwPCG-E',4952377793991);
INSERT INTO entries VALUES('blocks','{"kind":"user","name":"user-2","issuer":null}','{"kind":"user","name":"user-2","issuer":null,"by":"manager-1","time":"2027-01-01T04:29:54Z","reason":""}',140737488355328);
INSERT INTO entries VALUES('budget:{"server":"s","budget":"daily","key":[["issuer","https://issuer.test"],["user","user-1"]]}','004960350000000','000000000000000000100250000000000000000',4960350000000);
INSERT INTO entries VALUES('budgets','{"server":"s","budget":"daily","key":[["issuer","https://issuer.test"],["user","user-1"]]}','',4960350000000);
INSERT INTO entries VALUES('handles','ee9f14744c32a6f6d50846fcf6bdf64a','',4952377794001);
INSERT INTO entries VALUES('pending:ce2e712acce3a3c6b715df861fb332019178b8e5debd6091e3ae5ffd42e6a88a','25e2f2758b970505477aaec226f06fe7','',4952377793991);
CREATE INDEX by_expiry ON entries (expires);
COMMIT;
PRAGMA user_version = 1;
