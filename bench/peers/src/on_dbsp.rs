//! The queries as dbsp circuits, stepped by a worker itself or from outside.

use std::collections::BTreeMap;

use dbsp::typed_batch::IndexedZSetReader;
use dbsp::utils::{Tup2, Tup3, Tup4, Tup6, Tup7, Tup9};
use dbsp::{
    CircuitHandle, DBSPHandle, OrdZSet, OutputHandle, RootCircuit, Runtime, Stream, ZSetHandle,
};

use crate::workload::{Engine, Q1_DATE, Q3_DATE, Query, Row};

type Customer = Tup2<i32, String>;
type Order = Tup4<i64, i32, i32, i32>;
/// Order, number, quantity, price, discount, tax, flag, status and date.
type Item = Tup9<i64, i32, i64, i64, i64, i64, u8, u8, i32>;
type Output = Tup7<i64, i64, i64, i64, i64, i64, i64>;
type Rows<T> = Stream<RootCircuit, OrdZSet<T>>;
type Batch<T> = Vec<Tup2<T, i64>>;
type Handles =
    (ZSetHandle<Customer>, ZSetHandle<Order>, ZSetHandle<Item>, OutputHandle<OrdZSet<Output>>);

enum Driver {
    Inline(CircuitHandle),
    Threaded(DBSPHandle),
}

pub struct Circuit {
    query: Query,
    driver: Driver,
    handles: Handles,
    result: BTreeMap<Output, i64>,
}

fn q1(items: &Rows<Item>) -> Rows<Output> {
    items
        .flat_map_index(|&Tup9(_, _, quantity, price, discount, tax, flag, status, shipped)| {
            (shipped <= Q1_DATE)
                .then_some((Tup2(flag, status), Tup4(quantity, price, discount, tax)))
        })
        .aggregate_linear(|&Tup4(quantity, price, discount, tax)| {
            let net = price * (100 - discount);
            Tup6(quantity, price, net, net * (100 + tax), discount, 1_i64)
        })
        .map(|(&Tup2(flag, status), &Tup6(quantity, price, net, charge, _, count))| {
            Tup7(flag.into(), status.into(), quantity, price, net, charge, count)
        })
}

fn q3(customers: &Rows<Customer>, orders: &Rows<Order>, items: &Rows<Item>) -> Rows<Output> {
    let customers = customers
        .flat_map_index(|Tup2(key, segment)| (segment == "BUILDING").then_some((*key, ())));
    let items = items.flat_map_index(|&Tup9(order, _, _, price, discount, _, _, _, shipped)| {
        (shipped > Q3_DATE).then_some((order, price * (100 - discount)))
    });
    orders
        .flat_map_index(|&Tup4(key, customer, date, priority)| {
            (date < Q3_DATE).then_some((customer, Tup3(key, date, priority)))
        })
        .join_index(&customers, |_, &Tup3(key, date, priority), ()| {
            Some((key, Tup2(date, priority)))
        })
        .join_index(&items, |key, &Tup2(date, priority), net| {
            Some((Tup3(*key, date, priority), *net))
        })
        .aggregate_linear(|net| *net)
        .map_index(|(&Tup3(key, date, priority), revenue)| {
            ((), Tup4(-revenue, date, key, priority))
        })
        .topk_asc(10)
        .map(|((), &Tup4(revenue, date, key, priority))| {
            Tup7(key, -revenue, date.into(), priority.into(), 0, 0, 0)
        })
}

impl Circuit {
    pub fn new(query: Query, is_threaded: bool) -> Self {
        let build = move |circuit: &mut RootCircuit| {
            let (customers, customer_handle) = circuit.add_input_zset();
            let (orders, order_handle) = circuit.add_input_zset();
            let (items, item_handle) = circuit.add_input_zset();
            let result = match query {
                Query::Q1 => q1(&items),
                Query::Q3 => q3(&customers, &orders, &items),
            };
            Ok((customer_handle, order_handle, item_handle, result.output()))
        };
        let (driver, handles) = if is_threaded {
            let (driver, handles) = Runtime::init_circuit(1, build).expect("a circuit");
            (Driver::Threaded(driver), handles)
        } else {
            let (driver, handles) = RootCircuit::build(build).expect("a circuit");
            (Driver::Inline(driver), handles)
        };
        Self { query, driver, handles, result: BTreeMap::new() }
    }
}

impl Engine for Circuit {
    type Input = (Batch<Customer>, Batch<Order>, Batch<Item>);

    fn convert(&self, rows: &[Row]) -> Self::Input {
        let (mut customers, mut orders, mut items) = Self::Input::default();
        for row in rows {
            match row.clone() {
                Row::Customer { key, segment } => customers.push(Tup2(Tup2(key, segment), 1)),
                Row::Order { key, customer, date, priority } => {
                    orders.push(Tup2(Tup4(key, customer, date, priority), 1));
                }
                Row::Item(i) => items.push(Tup2(
                    Tup9(
                        i.order, i.number, i.quantity, i.price, i.discount, i.tax, i.flag,
                        i.status, i.shipped,
                    ),
                    1,
                )),
            }
        }
        (customers, orders, items)
    }

    fn step(&mut self, (mut customers, mut orders, mut items): Self::Input) {
        self.handles.0.append(&mut customers);
        self.handles.1.append(&mut orders);
        self.handles.2.append(&mut items);
        match &mut self.driver {
            Driver::Inline(driver) => driver.transaction(),
            Driver::Threaded(driver) => driver.transaction(),
        }
        .expect("a step");
        for (row, (), weight) in self.handles.3.consolidate().iter() {
            let sum = self.result.entry(row.clone()).or_default();
            *sum += weight;
            if *sum == 0 {
                self.result.remove(&row);
            }
        }
    }

    fn result(&mut self) -> Vec<Vec<i64>> {
        let width = if self.query == Query::Q1 { 7 } else { 4 };
        let cells = |&Tup7(a, b, c, d, e, f, g): &Output| [a, b, c, d, e, f, g][..width].to_vec();
        self.result.keys().map(cells).collect()
    }
}
