//! Compares one mirror with Stripe: first all that Stripe lists, and then each row that was in no list.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use hookonce_broker::Log;
use hookonce_consumer::store::{self, verifications};
use hookonce_database::Link;
use hookonce_reconcile::{Error as ApiError, Histories, Object, PAGE_SIZE};
use hookonce_schemas::config::{Config, Mistakes};
use hookonce_schemas::mirror::Kind;
use tokio::time::Instant;

use crate::Error;
use crate::compare::{Comparer, is_of_its_version};
use crate::rows::Tables;
use crate::settle::{Repair, Sides};
use crate::verdict::{Skipped, Verdict};
use crate::walk::{self, Step, Walk};

/// For the webhook of an object that has just changed. It also makes a second read newer than any row of the first.
const GRACE: Duration = Duration::from_secs(4);
const SUSPECTS_MAX: usize = 4000;
/// If Stripe knows none of so many rows, they are another account's.
const ALL_UNKNOWN_MAX: usize = 20;

pub struct Verifier {
    histories: Arc<Histories>,
    log: Log,
    consumer: String,
    link: Link,
    schema: String,
    is_by_tenant: bool,
    kinds: Vec<&'static Kind>,
    is_whole: bool,
}

/// One run, in one account.
struct Pass<'a> {
    sides: &'a mut Sides,
    account: &'a str,
    repair: Repair,
    verdict: &'a mut Verdict,
    tell: &'a (dyn Fn(u64) + Sync),
    suspects: VecDeque<(Instant, &'static Kind, Vec<Object>)>,
}

impl Verifier {
    /// One for each mirror of this source.
    pub fn all(source: &str, config: &Config, log: &Log) -> Result<Vec<Self>, Mistakes> {
        let (histories, mut all) = (Arc::new(Histories::new(source, config)?), Vec::new());
        for (consumer, settings) in &config.consumers {
            for (schema, mirror) in settings.mirrors.iter().filter(|(_, it)| it.source == source) {
                all.push(Self {
                    histories: histories.clone(),
                    log: log.clone(),
                    consumer: consumer.clone(),
                    link: store::link(settings)?,
                    schema: schema.clone(),
                    is_by_tenant: mirror.is_by_tenant,
                    kinds: mirror.kinds(),
                    is_whole: true,
                });
            }
        }
        Ok(all)
    }

    /// Its consumer's and its mirror's.
    pub fn names(&self) -> (String, String) {
        (self.consumer.clone(), self.schema.clone())
    }

    /// `None` if the mirror has none of these kinds.
    pub fn only(mut self, kinds: &[&'static Kind]) -> Option<Self> {
        self.kinds.retain(|own| kinds.iter().any(|it| it.table == own.table));
        (!self.kinds.is_empty()).then_some(Self { is_whole: false, ..self })
    }

    /// A verdict on `only` one tenant, or on the source's own account and each tenant. `tell` gets how many objects of
    /// one have been compared.
    pub async fn run(
        &mut self,
        only: Option<&str>,
        repair: Repair,
        tell: &(dyn Fn(u64) + Sync),
    ) -> Result<Vec<Verdict>, Error> {
        if only.is_some() {
            return Ok(vec![self.compare(only, repair, tell).await?]);
        }
        let (mut verdicts, (consumer, mirror)) = (Vec::new(), self.names());
        if self.histories.own().is_some() {
            verdicts.push(self.compare(None, repair, tell).await?);
        }
        for id in self.histories.tenants().await? {
            verdicts.push(match self.compare(Some(&id), repair, tell).await {
                Err(error @ (Error::Api(_) | Error::OfKey(_))) => {
                    Verdict { error: Some(error.to_string()), ..self.blank(Some(&id)) }
                }
                other => other?,
            });
        }
        if verdicts.is_empty() {
            return Err(Error::Unable("nothing could be compared, as no tenant has a token".to_owned()));
        }
        if self.is_whole {
            let (wrong, is_partial) =
                (verdicts.iter().map(Verdict::left_wrong).sum(), verdicts.iter().any(Verdict::is_partial));
            self.link.ask(async |db| verifications::note(db, &consumer, &mirror, wrong, is_partial).await).await?;
        }
        Ok(verdicts)
    }

    fn blank(&self, tenant: Option<&str>) -> Verdict {
        let (consumer, mirror) = self.names();
        Verdict { consumer, mirror, tenant: tenant.map(str::to_owned), ..Verdict::default() }
    }

    async fn compare(
        &self,
        tenant: Option<&str>,
        repair: Repair,
        tell: &(dyn Fn(u64) + Sync),
    ) -> Result<Verdict, Error> {
        let ((consumer, mirror), mut verdict) = (self.names(), self.blank(tenant));
        let tenant_column = verdict.tenant.clone().filter(|_| self.is_by_tenant);
        let sides = &mut Sides {
            history: Arc::new(self.histories.of(tenant).await?),
            log: self.log.clone(),
            publisher: None,
            consumer: consumer.clone(),
            tables: Tables { link: self.link.another(), schema: mirror.clone(), tenant: tenant_column },
        };
        if !sides.tables.exist(&self.kinds).await? {
            return Err(Error::Unable(format!(
                "the mirror {mirror} lacks tables; they are made when {consumer} starts"
            )));
        }
        sides.catch_up().await?;
        let (accounts, reads) = (sides.history.accounts(), sides.history.reads());
        for account in &accounts {
            let kinds = Vec::from_iter(self.kinds.iter().copied().filter(|kind| walk::is_in(kind, account)));
            Pass { sides, account, repair, verdict: &mut verdict, tell, suspects: VecDeque::new() }.run(kinds).await?;
        }
        for kind in self.kinds.iter().filter(|_| !self.histories.has_tenants()) {
            verdict.other_accounts.extend(sides.tables.other_accounts(kind, accounts.clone()).await?);
        }
        verdict.other_accounts.sort();
        verdict.other_accounts.dedup();
        verdict.reads = sides.history.reads() - reads;
        if let Some(first) = verdict.skipped.first().filter(|_| verdict.tables.is_empty()) {
            return Err(Error::OfKey(format!("nothing could be compared; {first}")));
        }
        Ok(verdict)
    }
}

impl Pass<'_> {
    async fn run(mut self, kinds: Vec<&'static Kind>) -> Result<(), Error> {
        self.check_key(&kinds).await?;
        // Eight bytes for each object. A collision would only spare one row its fetch.
        let (hasher, mut listed) = (RandomState::new(), HashMap::<&str, Vec<u64>>::new());
        let mut walk = Walk::new(self.sides.history.clone(), self.account, walk::stretches(&kinds, self.account));
        while let Some(step) = walk.next().await? {
            match step {
                Step::Objects(kind, objects) => {
                    listed.entry(&kind.table).or_default().extend(objects.iter().map(|it| hasher.hash_one(&it.id)));
                    self.check(kind, objects).await?;
                }
                Step::Skipped(it) => self.skip(it),
            }
        }
        for kind in kinds {
            let mut listed = listed.remove(&*kind.table).unwrap_or_default();
            listed.sort_unstable();
            if !self.verdict.skipped.iter().any(|it| it.table == kind.table && it.account == self.account) {
                match self.check_unlisted(kind, &|id| listed.binary_search(&hasher.hash_one(id)).is_ok()).await {
                    Err(Error::Api(ApiError::Declined(why))) => {
                        self.skip(Skipped { table: kind.table.clone(), account: self.account.to_owned(), why })
                    }
                    other => other?,
                }
            }
        }
        self.settle(0).await
    }

    /// With another account's key, a repair would delete every row. One row that Stripe knows rules that out.
    async fn check_key(&mut self, kinds: &[&'static Kind]) -> Result<(), Error> {
        let mut unknown = 0;
        for kind in kinds.iter().filter(|kind| kind.own.is_none() && !kind.has_chosen_ids) {
            let ids = self.sides.tables.ids_after(self.account, kind, "").await?;
            for id in ids.iter().step_by((ids.len() / ALL_UNKNOWN_MAX).max(1)) {
                match self.sides.fetch(self.account, kind, vec![id.clone()]).await {
                    Err(Error::Api(ApiError::Declined(_))) => break,
                    Ok(objects) if objects.iter().all(|it| it.raw.is_empty()) => unknown += 1,
                    other => return other.map(drop),
                }
                if unknown == ALL_UNKNOWN_MAX {
                    let why = "Stripe knows none of the rows that it was asked for; is the key that of the same account and mode?";
                    return Err(Error::OfKey(why.to_owned()));
                }
            }
        }
        Ok(())
    }

    fn skip(&mut self, skipped: Skipped) {
        if !self.verdict.skipped.contains(&skipped) {
            self.verdict.skipped.push(skipped);
        }
    }

    /// Absence from a list proves nothing: a closed review and an inline price are in none.
    async fn check_unlisted(
        &mut self,
        kind: &'static Kind,
        was_listed: &(dyn Fn(&String) -> bool + Sync),
    ) -> Result<(), Error> {
        let mut after = String::new();
        loop {
            let mut ids = self.sides.tables.ids_after(self.account, kind, &after).await?;
            let Some(last) = ids.last() else { return Ok(()) };
            after.clone_from(last);
            ids.retain(|id| !was_listed(id));
            for some in ids.chunks(PAGE_SIZE) {
                let objects = self.sides.fetch(self.account, kind, some.to_vec()).await?;
                self.check(kind, objects).await?;
            }
        }
    }

    async fn check(&mut self, kind: &'static Kind, mut objects: Vec<Object>) -> Result<(), Error> {
        let rows = self.sides.tables.rows(self.account, kind, objects.iter().map(|it| it.id.clone()).collect()).await?;
        let (comparer, tally) = (Comparer::new(kind), self.verdict.tally(&kind.table));
        tally.compared += objects.len() as u64;
        for (object, row) in objects.iter().filter(|it| !it.is_gone).filter_map(|it| Some((it, rows.get(&it.id)?))) {
            tally.of_other_version += u64::from(!is_of_its_version(&row.own, object));
        }
        objects.retain(|it| comparer.problem(it, rows.get(&it.id)).is_some());
        if !objects.is_empty() {
            self.suspects.push_back((Instant::now() + GRACE, kind, objects));
        }
        (self.tell)(self.verdict.sum(|it| it.compared));
        self.settle(SUSPECTS_MAX).await
    }

    /// Those that are due, and others until no more than so many are left.
    async fn settle(&mut self, left_max: usize) -> Result<(), Error> {
        while (self.suspects.front().is_some_and(|it| it.0 <= Instant::now())
            || self.suspects.iter().map(|it| it.2.len()).sum::<usize>() > left_max)
            && let Some((due_at, kind, mut objects)) = self.suspects.pop_front()
        {
            tokio::time::sleep_until(due_at).await;
            // Each round waits for the consumer, so all of a kind that are due go together.
            for (_, _, more) in self.suspects.iter_mut().filter(|it| it.0 <= Instant::now() && it.1.table == kind.table)
            {
                objects.append(more);
            }
            self.suspects.retain(|it| !it.2.is_empty());
            self.sides.settle((self.account, kind), objects, self.repair, self.verdict).await?;
        }
        Ok(())
    }
}
