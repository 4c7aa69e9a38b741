-- The folder "in" holds 1.csv, with the column n and the row 1.
CREATE SECRET a_path AS 'in';
CREATE SOURCE a (n int) WITH (connector = 'fs', format = 'csv', path = SECRET a_path);
