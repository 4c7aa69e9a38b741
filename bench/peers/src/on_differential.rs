//! The queries as differential dataflows, with sums carried in the weights.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use differential_dataflow::VecCollection;
use differential_dataflow::input::InputSession;
use differential_dataflow::operators::count::CountTotal;
use timely::communication::allocator::{Allocator, Thread};
use timely::dataflow::ProbeHandle;
use timely::worker::{Config, Worker};

use crate::workload::{Engine, Q1_DATE, Q3_DATE, Query, Row};

type Customer = (i32, String);
type Order = (i64, i32, i32, i32);
/// Order, number, quantity, price, discount, tax, flag, status and date.
type Item = (i64, i32, i64, i64, i64, i64, u8, u8, i32);
type Rows<'scope, T> = VecCollection<'scope, u64, T, isize>;
type Session<T> = InputSession<u64, T, isize>;

/// Orders are ranked within this many groups first, so that a change rereads few of them.
const RANK_GROUPS: i64 = 256;

pub struct Dataflow {
    worker: Worker,
    customers: Session<Customer>,
    orders: Session<Order>,
    items: Session<Item>,
    probe: ProbeHandle<u64>,
    result: Rc<RefCell<BTreeMap<Vec<i64>, isize>>>,
}

fn q1<'scope>(items: Rows<'scope, Item>) -> Rows<'scope, Vec<i64>> {
    items
        .explode(|(_, _, quantity, price, discount, tax, flag, status, shipped)| {
            let net = price * (100 - discount);
            let [a, b, c, d, e] =
                [quantity, price, net, net * (100 + tax), discount].map(|sum| sum as isize);
            (shipped <= Q1_DATE).then_some(((flag, status), ((a, b, c), (d, e, 1_isize))))
        })
        .count_total()
        .map(|((flag, status), ((quantity, price, net), (charge, _, count)))| {
            let sums = [quantity, price, net, charge, count].map(|sum| sum as i64);
            [flag.into(), status.into()].into_iter().chain(sums).collect()
        })
}

fn first_ten<K, V: Clone>(_: &K, input: &[(&V, isize)], output: &mut Vec<(V, isize)>) {
    output.extend(input.iter().take(10).map(|(row, weight)| (V::clone(row), *weight)));
}

fn q3<'scope>(
    customers: Rows<'scope, Customer>,
    orders: Rows<'scope, Order>,
    items: Rows<'scope, Item>,
) -> Rows<'scope, Vec<i64>> {
    let customers = customers.flat_map(|(key, segment)| (segment == "BUILDING").then_some(key));
    let orders = orders
        .flat_map(|(key, customer, date, priority)| {
            (date < Q3_DATE).then_some((customer, (key, date, priority)))
        })
        .semijoin(customers)
        .map(|(_, (key, date, priority))| (key, (date, priority)));
    let revenues = items.explode(|(order, _, _, price, discount, _, _, _, shipped)| {
        (shipped > Q3_DATE).then_some((order, (price * (100 - discount)) as isize))
    });
    orders
        .semijoin(revenues)
        .count_total()
        .map(|((key, (date, priority)), revenue)| {
            (key % RANK_GROUPS, (-revenue, date, key, priority))
        })
        .reduce(first_ten)
        .map(|(_, row)| ((), row))
        .reduce(first_ten)
        .map(|((), (revenue, date, key, priority))| {
            vec![key, -revenue as i64, date.into(), priority.into()]
        })
}

impl Dataflow {
    pub fn new(query: Query) -> Self {
        let mut worker = Worker::new(Config::default(), Allocator::Thread(Thread::default()), None);
        let (mut customers, mut orders, mut items) =
            (Session::new(), Session::new(), Session::new());
        let (probe, result) = (ProbeHandle::new(), Rc::new(RefCell::new(BTreeMap::new())));
        let sums = result.clone();
        worker.dataflow(|scope| {
            let items = items.to_collection(scope);
            let rows = match query {
                Query::Q1 => q1(items),
                Query::Q3 => q3(customers.to_collection(scope), orders.to_collection(scope), items),
            };
            let add = move |(row, _, weight): &(Vec<i64>, u64, isize)| {
                let mut sums = sums.borrow_mut();
                let sum = sums.entry(row.clone()).or_default();
                *sum += weight;
                if *sum == 0 {
                    sums.remove(row);
                }
            };
            rows.inspect(add).probe_with(&probe);
        });
        Self { worker, customers, orders, items, probe, result }
    }
}

impl Engine for Dataflow {
    type Input = (Vec<Customer>, Vec<Order>, Vec<Item>);

    fn convert(&self, rows: &[Row]) -> Self::Input {
        let (mut customers, mut orders, mut items) = Self::Input::default();
        for row in rows {
            match row.clone() {
                Row::Customer { key, segment } => customers.push((key, segment)),
                Row::Order { key, customer, date, priority } => {
                    orders.push((key, customer, date, priority))
                }
                Row::Item(i) => items.push((
                    i.order, i.number, i.quantity, i.price, i.discount, i.tax, i.flag, i.status,
                    i.shipped,
                )),
            }
        }
        (customers, orders, items)
    }

    fn step(&mut self, (customers, orders, items): Self::Input) {
        fn send<T: differential_dataflow::Data>(session: &mut Session<T>, rows: Vec<T>, time: u64) {
            rows.into_iter().for_each(|row| session.insert(row));
            session.advance_to(time);
            session.flush();
        }
        let time = self.items.time() + 1;
        send(&mut self.customers, customers, time);
        send(&mut self.orders, orders, time);
        send(&mut self.items, items, time);
        self.worker.step_while(|| self.probe.less_than(&time));
    }

    fn result(&mut self) -> Vec<Vec<i64>> {
        self.result.borrow().keys().cloned().collect()
    }
}
