//! Each example with its task, in Prisma and in Django, on the packages as they are built.

use super::*;

async fn with_task(name: &str, more: &[&str]) -> Example {
    let mut rig = Rig::new("", "").await;
    rig.dir = tempfile::tempdir_in("/tmp").unwrap();
    copy(name, &rig);
    let parts = more.iter().chain(&["with-task.toml"]).map(|part| format!("{ROOT}/examples/{name}/{part}"));
    services::run(Command::new("cp").arg("-R").args(parts).arg(rig.dir.path()));
    workers::link_node_modules(rig.dir.path());
    rig.set("HOOKONCE_CONFIG", "with-task.toml");
    rig.set("PATH", &workers::path());
    Example::on_its_private_postgres(rig).await
}

impl Example {
    fn shell(&self, line: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", line]).current_dir(&self.rig.dir).env("PATH", workers::path()).env_remove("DATABASE_URL");
        command
    }

    /// The story twice over, with the worker running, and then the drill on that worker.
    async fn tell(&self, source: &str, worker: &str) {
        let running = Process::start(self.shell(&format!("exec {worker}")));
        self.send(source, "events/story.jsonl").await;
        self.send(source, "events/story.jsonl").await;
        self.rig.settle().await;
        self.rig.db.until("SELECT error FROM hookonce.tasks", &[]).await;
        self.settle().await;
        running.stop().await;
        let mut drill = self.rig.command("drill --seed 1 --worker");
        drill.arg(worker);
        Output::of(drill).await.expect(0, &["passed"]);
    }
}

#[tokio::test]
async fn the_saas_welcomes_each_customer_once_in_prisma() {
    let example = with_task("saas", &["schema.prisma", "worker.ts"]).await;
    let check_types = "tsc --noEmit --strict --skipLibCheck --target es2022 --module preserve worker.ts";
    Output::of(example.shell(&format!("CHECKPOINT_DISABLE=1 prisma generate && {check_types}"))).await.expect(0, &[]);
    example.tell("stripe", "node --import tsx worker.ts").await;
    let credits = example.rig.db.rows(r#"SELECT "userId", sum(amount) FROM "CreditEntry" GROUP BY 1 ORDER BY 1"#).await;
    assert_eq!(credits, ["user_ada|300", "user_grace|50"]);
    let mut welcomes =
        Vec::from_iter(example.mailer.seen().into_iter().filter(|it| it.target == "/welcomes").map(|it| it.body));
    welcomes.sort();
    assert_eq!(welcomes, [r#"{"email":"ada@example.com"}"#, r#"{"email":"grace@example.com"}"#]);
}

#[tokio::test]
async fn the_store_adds_each_gift_once_in_django() {
    let example = with_task("store", &["manage.py", "store"]).await;
    example.tell("shopify", "python manage.py hookonce_worker store.webhooks.worker").await;
    let gifts = "SELECT string_agg(name, ' ' ORDER BY name), (SELECT on_hand FROM store_product WHERE sku = 'tea') FROM store_order WHERE packing_note <> ''";
    assert_eq!(example.rig.db.rows(gifts).await, ["#1001 #1002|94"]);
}
