//! The one list of operations, from which both the routes and their description are made.

use crate::admin::{Change, GetStatus, GetTrace, ListCauses, ListHeld, ListRecords, Operation, Replay, ShowHeld};

pub trait Visit {
    fn visit<O: Operation>(self) -> Self;

    fn visit_all(self) -> Self
    where
        Self: Sized,
    {
        let reading = self.visit::<GetStatus>().visit::<GetTrace>().visit::<ListHeld>().visit::<ListCauses>();
        reading.visit::<ShowHeld>().visit::<ListRecords>().visit::<Change>().visit::<Replay>()
    }
}
