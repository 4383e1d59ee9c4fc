//! `init`: a project that runs as it is, from the files in `templates/`. It overwrites nothing.

mod template;
mod worker;

use std::fs::{self, File};
use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use clap::builder::PossibleValuesParser;
use hookonce_console::admin::WrongCall;
use hookonce_ingest::Source;
use hookonce_schemas::config::{self, Config, Needs};
use hookonce_schemas::time;

use crate::{print, secret};
use template::Template;
use worker::Language;

const ENV_FILE: &str = "hookonce.env";

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to write. Default: here
    dir: Option<PathBuf>,
    /// Who sends the webhooks. A config can add any other provider later
    #[arg(long, default_value = "stripe", ignore_case = true, value_name = "NAME",
        value_parser = PossibleValuesParser::new(hookonce_ingest::providers()))]
    provider: String,
    /// Also write a handler in this language, and the worker that runs it
    #[arg(long, ignore_case = true, value_name = "LANGUAGE")]
    worker: Option<Language>,
    /// For Stripe: keep all of its objects in tables, in place of the example's handlers
    #[arg(long)]
    mirror: bool,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let provider = hookonce_ingest::providers()
            .find(|it| it.eq_ignore_ascii_case(&self.provider))
            .expect("clap took only these");
        if self.mirror && provider != "stripe" {
            bail!(WrongCall("only Stripe has a mirror; leave out --mirror, or give --provider stripe".to_owned()));
        }
        let (template, dir) =
            (if self.mirror { Template::mirror() } else { Template::of(provider) }, self.dir.unwrap_or_default());
        // The application's own are not for hookonce to run.
        let migrations = if dir.join("migrations").exists() { "hookonce-migrations" } else { "migrations" };
        let migration = format!("{migrations}/001_{}.sql", if self.mirror { "views" } else { template.table });
        let names = ["hookonce.toml", ENV_FILE, &migration, "sample-event.json", "hookonce.schema.json"];
        let [config, env, migration, sample, schema] = names.map(|name| dir.join(name));
        let program = self.worker.map(Language::program);
        let of_worker = program.iter().flat_map(|it| {
            [(format!("{migrations}/002_{}.sql", worker::TABLE), worker::MIGRATION), (it.file.to_owned(), it.text)]
        });
        let of_worker = Vec::from_iter(of_worker);
        let more = Vec::from_iter(of_worker.iter().map(|(name, _)| dir.join(name)));
        if let Some(taken) = [&config, &env, &migration, &sample].into_iter().chain(&more).find(|path| path.exists()) {
            bail!(WrongCall(format!("{} exists already; give init another folder", taken.display())));
        }

        let mut ports = (8080..u16::MAX).filter(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok());
        let (ingest_port, console_port) = ports.next().zip(ports.next()).context("no port is free")?;
        let head = include_str!("templates/head.toml")
            .replace("<ingest port>", &ingest_port.to_string())
            .replace("<console port>", &console_port.to_string())
            .replace("<migrations>", migrations);
        let (variable, advice) = &template.secret;
        let prefix = if template.provider == "stripe" { "whsec_" } else { "" };
        let variables = format!(
            "# Made up, and good for `hookonce send`. For real events, {advice}.\n{variable}={prefix}{}\n\n\
            # Signs you in to the console.\nCONSOLE_TOKEN={}\n",
            secret::generate()?,
            secret::generate()?
        );
        write(&migration, template.migration, 0o666)?;
        write(&config, &(head + &template.config), 0o666)?;
        write(&env, &variables, 0o600)?;
        write(&schema, &Config::json_schema(), 0o666)?;
        let (source, event) = sample_event(&config)?;
        write(&sample, &event, 0o666)?;
        if let Some(program) = &program {
            let handler = worker::HANDLER.replace("<worker>", program.file).replace("<source>", &source);
            File::options().append(true).open(&config)?.write_all(handler.as_bytes())?;
            more.iter().zip(&of_worker).try_for_each(|(path, (_, text))| write(path, text, 0o666))?;
        }
        let mut ignored = File::options().append(true).create(true).open(dir.join(".gitignore"))?;
        let gap = if ignored.metadata()?.len() > 0 { "\n" } else { "" };
        writeln!(ignored, "{gap}/{ENV_FILE}")?;

        let place = if dir.as_os_str().is_empty() { String::new() } else { format!(", in {}", dir.display()) };
        let last = match template.provider {
            "gopay" | "mollie_classic" => "  hookonce check\n\nA notification holds only an ID. It counts, and gives a row, once its payment has been fetched: \
                for that, fill in `api` in hookonce.toml.".to_owned(),
            _ => format!("  hookonce sql 'SELECT * FROM {}'", if program.is_some() { worker::TABLE } else { template.table }),
        };
        let history = "\n\nFor the account's history, fill in `api` in hookonce.toml, start `hookonce run` anew, and then:\n\n  hookonce backfill";
        let last = if self.mirror { last + history } else { last };
        let start_worker = program.as_ref().map_or(String::new(), |it| {
            format!(
                "  {:<33}# where hookonce's own package is installed\n  {:<33}# leave it running too\n",
                it.install, it.run
            )
        });
        let told = format!(
            "Wrote {}.\nThe console will be at http://127.0.0.1:{console_port}; its token is in {ENV_FILE}.\n\n\
            Next{place}:\n\n  hookonce run                     # leave it running, and go on in another terminal\n\
            {start_worker}  hookonce send --times 3 --wait   # one made-up event, delivered three times\n{last}",
            Vec::from_iter(names.into_iter().chain(of_worker.iter().map(|it| it.0.as_str()))).join(", ")
        );
        Ok(told.lines().try_for_each(print::line)?)
    }
}

fn write(path: &Path, text: &str, mode: u32) -> Result<()> {
    let write = || {
        path.parent().into_iter().try_for_each(fs::create_dir_all)?;
        File::options().write(true).create(true).truncate(true).mode(mode).open(path)?.write_all(text.as_bytes())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// With the name of its source.
fn sample_event(config: &Path) -> Result<(String, String)> {
    let config = config::load(config, &Needs { offline: true, ..Needs::default() })?;
    let (name, settings) = config.sources.first().expect("each template has a source");
    let sample = Source::new(name, settings)?.sample(time::now()).expect("each preset has a sample");
    Ok((name.clone(), format!("{:#}\n", serde_json::from_slice::<serde_json::Value>(&sample.body)?)))
}
