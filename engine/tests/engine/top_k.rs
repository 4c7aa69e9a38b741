//! `TopK` against sorting each partition.

use freshet_engine::plan::{Operator, TopK};
use freshet_types::key::{self, Order};
use freshet_types::{Rows, row};

use crate::churn::{self, batch, sort_key};
use crate::harness::{Bag, Row, bag};

fn recompute(plan: &TopK, order: &[(usize, Order)], rows: &[Row]) -> Bag {
    let (all, types) = (batch(rows), churn::types());
    let encode = |key: Vec<(usize, Order)>| -> Rows {
        let parts = key.iter().map(|(at, order)| (&all.columns[*at], &types[*at], *order));
        key::encode(&parts.collect::<Vec<_>>(), rows.len())
    };
    let partitions = encode(plan.partition.iter().map(|at| (*at, Order::ASC)).collect());
    let orders = encode(order.to_vec());
    let ties = encode((0..types.len()).map(|at| (at, Order::ASC)).collect());
    let cells = row::encode(&all.columns, rows.len());
    let mut sorted: Vec<usize> = (0..rows.len()).collect();
    sorted.sort_by_key(|at| [&partitions, &orders, &ties, &cells].map(|bytes| bytes.get(*at)));

    let mut kept = Vec::new();
    for partition in sorted.chunk_by(|a, b| partitions.get(*a) == partitions.get(*b)) {
        let rest = partition.get(plan.offset as usize..).unwrap_or_default();
        let (top, others) = rest.split_at(rest.len().min(plan.limit.unwrap_or(u64::MAX) as usize));
        let last = top.last().filter(|_| plan.with_ties).map(|at| orders.get(*at));
        kept.extend(top.iter().chain(others.iter().filter(|at| Some(orders.get(**at)) == last)));
    }
    bag(kept.into_iter().map(|at: &usize| (rows[*at].clone(), 1)))
}

#[test]
fn output_equals_recomputation() {
    let orders: [&[_]; 3] = [&[(2, Order::DESC)], &[(0, Order::ASC), (5, Order::DESC)], &[]];
    let ranges =
        [(0, Some(1)), (0, Some(5)), (3, Some(2)), (4, None), (2, Some(0)), (1, Some(u64::MAX))];
    let mut seed = 0;
    for (offset, limit) in ranges {
        for order in orders {
            for with_ties in [false, true] {
                seed += 1;
                let partition = [vec![], vec![1], vec![0], vec![], vec![1]][seed % 5].clone();
                let keys = order.iter().map(|(at, order)| sort_key(*at, *order)).collect();
                let plan = TopK { partition, order: keys, offset, limit, with_ties };
                let operator = Operator::TopK(plan.clone());
                let expected = |rows: &[Row]| recompute(&plan, order, rows);
                churn::check(&operator, &churn::types(), seed as u64, expected);
            }
        }
    }
}

fn top(offset: i64, limit: i64) -> Operator {
    let (order, limit) = (vec![sort_key(2, Order::ASC)], Some(limit as u64));
    Operator::TopK(TopK {
        partition: vec![1],
        order,
        offset: offset as u64,
        limit,
        with_ties: false,
    })
}

#[test]
fn a_change_touches_no_more_with_a_larger_table_limit_and_offset() {
    let cost = |size| {
        let row = |value| churn::row(0, value);
        let changes = [(row(0), -1), (row(size / 3), -1), (row(-1), 2), (row(size / 3), 1)];
        churn::cost(&top(size / 4, size / 4), size, &changes)
    };
    let (small, large) = (cost(200), cost(2000));
    assert!(large <= small && large < 60, "{small} and {large} rows");
}

#[test]
fn a_change_past_the_limit_reads_only_the_boundary() {
    // The change, the boundary and the write to the ordered input.
    assert_eq!(churn::cost(&top(0, 500), 2000, &[(churn::row(0, 1000), 1)]), 3);
}
