//! Joins on an array's elements, so that an index can find them.
//!
//! ```sql
//! tag JOIN post ON tag.id = ANY (post.tags)
//! -- becomes
//! tag JOIN (post, LATERAL (SELECT DISTINCT unnest(post.tags)) e (tag)) ON tag.id = e.tag
//! ```

use freshet_engine::plan::Flow;
use freshet_expr::{Comparison, Expr, SetCall, SetFunction};

use super::graph::Input;
use super::links::{Links, membership};
use crate::plan::{ColumnSet, Ids, columns_of};

pub fn expand_arrays(
    inputs: &mut [Input],
    conjuncts: &mut [Expr],
    needed: &ColumnSet,
    ids: &mut Ids,
) {
    for at in 0..conjuncts.len() {
        let Some((operand, array)) = membership(&conjuncts[at]) else { continue };
        let Some([_, owner]) = Links { inputs, conjuncts }.loose_pair(operand, array) else {
            continue;
        };
        let Some(ty) = array.ty().element().cloned() else { continue };
        let (input, element) = (&mut inputs[owner], ids.column(ty.clone()));
        let mut read = needed | &columns_of(&*conjuncts);
        read.extend(input.age());
        let mut stream = input.source.clone().stream(&read);
        let call = SetCall {
            function: SetFunction::find("freshet_distinct_elements(anyarray)")
                .expect("the table has it"),
            arguments: vec![stream.bind(array)],
            columns: vec![ty],
            zone: None,
        };
        stream.columns.push(element.clone());
        input.source =
            stream.map(|input| Flow::Expand { input, calls: vec![call], ordinality: false }).into();
        input.unique_keys.iter_mut().for_each(|key| _ = key.insert(element.id));
        conjuncts[at] = Expr::compare(Comparison::Eq, operand.clone(), element.expr());
    }
}
