//! Weakens an outer join whose padded rows are thrown away above it.
//!
//! ```sql
//! SELECT * FROM t LEFT JOIN u ON t.k = u.k WHERE u.n > 0
//! -- becomes
//! SELECT * FROM t JOIN u ON t.k = u.k WHERE u.n > 0
//! ```

use freshet_expr::Expr;
use recursive::recursive;

use super::nulls::rejects;
use crate::plan::{JoinKind, Plan};

/// Goes through the joins and filters at the top of `plan`, whose rows must meet all of `above`.
#[recursive]
pub fn weaken<'a>(plan: &'a mut Plan, mut above: Vec<&'a Expr>) {
    match plan {
        Plan::Filter { input, predicate } => {
            above.push(predicate);
            weaken(input, above);
        }
        Plan::Join { kind, left, right, condition } => {
            let rejected = |side: &Plan| {
                !above.is_empty() && {
                    let nulls = side.column_set();
                    above.iter().any(|predicate| rejects(predicate, &nulls))
                }
            };
            if *kind == JoinKind::Full {
                if rejected(left) {
                    *kind = JoinKind::Left;
                } else if rejected(right) {
                    *kind = JoinKind::Left;
                    std::mem::swap(left, right);
                }
            }
            if *kind == JoinKind::Left && rejected(right) {
                *kind = JoinKind::Inner;
            }
            if matches!(kind, JoinKind::Inner | JoinKind::Semi) {
                above.push(condition);
            }
            let above_right = match kind {
                JoinKind::Inner => above.clone(),
                JoinKind::Full | JoinKind::Mark(_) => Vec::new(),
                _ => vec![&*condition],
            };
            weaken(right, above_right);
            weaken(left, if *kind == JoinKind::Full { Vec::new() } else { above });
        }
        _ => {}
    }
}
