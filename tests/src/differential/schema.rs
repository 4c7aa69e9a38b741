//! Random tables, and random transactions over them.

use super::expression::Generator;
use super::query::named;
use super::tape::Tape;
use super::vocabulary::{ENUM_TYPE, Kind};

const TABLES: u64 = 3;
const TRANSACTIONS: u64 = 4;

/// Its columns are `c0`, which is an integer, `c1` and so on.
#[derive(Clone)]
pub struct Table {
    pub name: String,
    pub kinds: Vec<Kind>,
}

/// All of a case but its queries.
#[derive(Clone)]
pub struct Script {
    pub tables: Vec<Table>,
    pub definitions: Vec<String>,
    /// Inserts that come before the views.
    pub rows: Vec<String>,
    pub transactions: Vec<Transaction>,
}

#[derive(Clone)]
pub struct Transaction {
    pub writes: Vec<String>,
    /// The views are also read before it ends.
    pub is_read_within: bool,
    pub end: &'static str,
}

impl Script {
    pub fn new(seed: u64) -> Script {
        let generator =
            |part: u64, tables: &[Table]| Generator::new(Tape::new(!(seed << 8 | part)), tables);
        let (mut tables, mut definitions, mut rows) =
            (Vec::new(), vec![ENUM_TYPE.to_owned()], Vec::new());
        for number in 0..TABLES {
            let mut generator = generator(number, &[]);
            let table = generator.table(format!("t{number}"), &mut definitions);
            rows.extend((0..generator.tape.below(12)).map(|_| generator.insert(&table)));
            tables.push(table);
        }
        let transactions =
            (0..TRANSACTIONS).map(|number| generator(TABLES + number, &tables).transaction());
        Script { transactions: transactions.collect(), tables, definitions, rows }
    }

    /// How many things [`Script::without`] can leave out.
    pub fn parts(&self) -> usize {
        let writes = self.transactions.iter().map(|transaction| transaction.writes.len() + 1);
        self.rows.len() + writes.sum::<usize>()
    }

    /// Without one row, write or whole transaction. Earlier positions keep their meaning.
    pub fn without(&self, mut position: usize) -> Script {
        let mut smaller = self.clone();
        if position < self.rows.len() {
            smaller.rows.remove(position);
            return smaller;
        }
        position -= self.rows.len();
        for (at, transaction) in self.transactions.iter().enumerate() {
            match position.checked_sub(transaction.writes.len() + 1) {
                Some(later) => position = later,
                None if position == 0 => {
                    smaller.transactions.remove(at);
                    break;
                }
                None => {
                    smaller.transactions[at].writes.remove(position - 1);
                    break;
                }
            }
        }
        smaller
    }
}

impl Generator {
    fn table(&mut self, name: String, definitions: &mut Vec<String>) -> Table {
        let kinds: Vec<Kind> = [Kind::Int; 2]
            .into_iter()
            .chain((0..1 + self.tape.below(4)).map(|_| self.kind()))
            .collect();
        let columns = kinds
            .iter()
            .enumerate()
            .map(|(at, kind)| format!("c{at} {}", self.tape.pick(kind.types())));
        let columns = columns.collect::<Vec<_>>().join(", ");
        let key = self.tape.pick(&[
            "",
            "",
            ", PRIMARY KEY (c0)",
            ", UNIQUE (c0, c1), PRIMARY KEY (c0)",
            ", UNIQUE (c0)",
        ]);
        definitions.push(format!("CREATE TABLE {name} ({columns}{key})"));
        if self.tape.one_in(2) {
            let (column, direction) = (self.tape.below(kinds.len()), self.direction());
            definitions.push(format!("CREATE INDEX ON {name} (c{column}{direction})"));
        }
        Table { name, kinds }
    }

    /// It may break a key, and must then fail on both servers.
    fn insert(&mut self, Table { name, kinds }: &Table) -> String {
        let row: Vec<String> = kinds.iter().map(|kind| self.literal(*kind)).collect();
        format!("INSERT INTO {name} VALUES ({})", row.join(", "))
    }

    fn transaction(&mut self) -> Transaction {
        let writes = (0..1 + self.tape.below(5)).map(|_| self.write()).collect();
        let end = if self.tape.one_in(6) { "ROLLBACK" } else { "COMMIT" };
        Transaction { writes, is_read_within: self.tape.one_in(3), end }
    }

    fn write(&mut self) -> String {
        self.queries_left = 1;
        let table = self.tables[self.tape.below(self.tables.len())].clone();
        let (name, scope) = (&table.name, named(&table.name, table.kinds.clone()));
        match self.tape.below(20) {
            19 => format!("TRUNCATE {name}"),
            14.. => format!(
                "DELETE FROM {name} WHERE {} AND {}",
                self.condition(&scope, 1),
                self.condition(&scope, 0)
            ),
            8.. => {
                // With `c0` as it is, whether a key is broken cannot depend on the order of rows.
                let column = 1 + self.tape.below(scope.len() - 1);
                let value = self.expr(table.kinds[column], &scope, 1);
                format!("UPDATE {name} SET c{column} = {value} WHERE {}", self.condition(&scope, 1))
            }
            _ => self.insert(&table),
        }
    }
}
