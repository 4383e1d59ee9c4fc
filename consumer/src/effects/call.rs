//! A handler's `call`: the op that enqueues it, and the SQL that follows it.

use hookonce_schemas::config::{Call, Handler, OnNoRows};
use hookonce_schemas::selector::Selector;
use sqlx::PgConnection;

use super::function::Builder;
use super::sql::{Fields, prepare_effects};
use super::unfit::Unfit;
use crate::model::call::ENQUEUE_ARGUMENTS;
use crate::model::program::{FollowUp, Outbound, Statement};
use crate::store::outbox::enqueue;

pub async fn prepare(
    db: &mut PgConnection,
    builder: &mut Builder,
    spec: &Handler,
    call: &Call,
    destination: i32,
) -> Result<Outbound, Unfit> {
    let enqueue = builder.add_own(ENQUEUE_ARGUMENTS, |argument| enqueue(argument));
    let follow_up = FollowUp {
        on_success: follow_up(db, builder, spec, &call.on_success).await.map_err(|why| why.within("on_success"))?,
        on_failure: follow_up(db, builder, spec, &call.on_failure).await.map_err(|why| why.within("on_failure"))?,
    };
    Ok(Outbound { destination, enqueue, follow_up })
}

async fn follow_up(
    db: &mut PgConnection,
    builder: &mut Builder,
    spec: &Handler,
    text: &Option<String>,
) -> Result<Vec<Statement>, Unfit> {
    let (mut fields, of_reply): (Fields, _) = (spec.fields.clone(), [Call::STATUS, Call::RESPONSE]);
    fields.retain(|_, selector| !selector.reads_item());
    // Their values come from the reply, so their selectors are never asked.
    fields.extend(of_reply.map(|name| (name.to_owned(), Selector::Const("null".to_owned()))));
    let statements = prepare_effects(db, builder, text.as_deref(), &fields, Some(OnNoRows::Ok), None).await?;
    let mut used = statements.iter().flat_map(|it| &it.inputs).map(|input| input.field.as_str());
    match used.find(|name| of_reply.contains(name) && spec.fields.contains_key(*name)) {
        Some(name) => Err(Unfit::Config(format!(":{name} could be the reply's or the field; rename the field"))),
        None => Ok(statements),
    }
}
