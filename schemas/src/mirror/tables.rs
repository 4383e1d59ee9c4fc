//! The migration of a mirror's tables. It only ever adds what is lacking, so it upgrades any earlier state of them,
//! and leaves standing whatever users have built on them.

use super::catalog::OTHER_OBJECTS;
use super::columns::Column;
use crate::config::Mirror;

/// `schema` is a valid name, and so needs no escaping.
pub fn migration(schema: &str, mirror: &Mirror) -> String {
    let mut steps = Vec::new();
    let table = |name: &str, within: Option<&str>, columns: &[Column]| {
        table(schema, name, within, columns, mirror.is_by_tenant)
    };
    for kind in mirror.kinds() {
        steps.push(table(&kind.table, None, &kind.columns));
        steps.extend(kind.child.iter().map(|it| table(&it.table, Some(&it.parent), &it.columns)));
    }
    steps.extend(mirror.objects.is_none().then(|| table(OTHER_OBJECTS, Some("object"), &[])));
    // Not IF NOT EXISTS, which needs the right to create even where there is nothing to do.
    format!(
        "DO $$ BEGIN IF to_regnamespace('\"{schema}\"') IS NULL THEN CREATE SCHEMA \"{schema}\"; END IF;\n{}\nEND $$",
        steps.join("\n")
    )
}

/// `within` is one more column of the key.
fn table(schema: &str, name: &str, within: Option<&str>, columns: &[Column], is_by_tenant: bool) -> String {
    let table = format!("\"{schema}\".{name}");
    // Rows are looked up without their account, so that never leads the key.
    let (own, key) = within.map_or((String::new(), "id, account".to_owned()), |it| {
        (format!("{it} text NOT NULL, "), format!("{it}, account, id"))
    });
    let (own, key) = if is_by_tenant { (format!("tenant text NOT NULL, {own}"), key + ", tenant") } else { (own, key) };
    let typed = || columns.iter().map(|column| format!("\"{}\" {}", column.name, column.sql_type()));
    let made: String = typed().map(|column| format!("{column}, ")).collect();
    let added: String = typed().map(|column| format!("ADD IF NOT EXISTS {column}, ")).collect();
    let indexed = columns.iter().filter(|column| column.is_indexed()).map(|column| column.name.as_str());
    let index = |it| format!("CREATE INDEX IF NOT EXISTS {name}_by_{it} ON {table} ({it}) WHERE {it} IS NOT NULL; ");
    let indexes: String = indexed.chain(within.map(|_| "id")).map(index).collect();
    let of_tenants = format!(
        "IF NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = to_regclass('{table}') AND attname = 'tenant') THEN
            RAISE 'the table {schema}.{name} was made before its source had tenants; give the mirror another name, and backfill each tenant';
        END IF; CREATE INDEX IF NOT EXISTS {name}_by_tenant ON {table} (tenant, id); "
    );
    let indexes = if is_by_tenant { indexes + &of_tenants } else { indexes };
    // Postgres's default compression would take longer than all the rest of a write.
    format!(
        "IF to_regclass('{table}') IS NULL THEN
            CREATE TABLE {table} (account text NOT NULL DEFAULT '', id text NOT NULL, {own}{made}
                deleted boolean NOT NULL DEFAULT false, synced_at timestamptz, api_version text, raw jsonb NOT NULL, PRIMARY KEY ({key}))
            WITH (fillfactor = 85);
            IF (SELECT 'lz4' = ANY(enumvals) FROM pg_settings WHERE name = 'default_toast_compression') THEN
                ALTER TABLE {table} ALTER raw SET COMPRESSION lz4;
            END IF;
        ELSIF (SELECT count(*) FROM pg_attribute WHERE attrelid = to_regclass('{table}') AND attname IN ('account', 'raw', 'synced_at')) < 3 THEN
            RAISE 'the table {schema}.{name} exists, and is no mirror''s; give the mirror another name, or rename that schema';
        END IF;
        ALTER TABLE {table} {added}ADD IF NOT EXISTS api_version text; {indexes}"
    )
}
