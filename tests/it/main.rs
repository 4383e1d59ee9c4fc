//! The one integration-test binary. Everything here runs on a real Kafka and a real Postgres.

mod access;
mod alerts;
mod calls;
mod commands;
mod config;
mod deployment;
mod dispatch;
mod dlq;
mod drill;
mod fetching;
mod guarantees;
mod handlers;
mod ingest;
mod library;
mod model;
mod pages;
mod polling;
mod positions;
mod providers;
mod replay;
mod rig;
mod states;
mod telemetry;
mod vectors;
