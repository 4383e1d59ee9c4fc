//! The one integration-test binary. Everything here runs on a real Kafka and a real Postgres.

mod calls;
mod commands;
mod config;
mod deployment;
mod dispatch;
mod dlq;
mod drill;
mod guarantees;
mod handlers;
mod ingest;
mod library;
mod model;
mod positions;
mod replay;
mod rig;
mod states;
mod vectors;
