//! Signing in and out.

use tokio_native_tls::native_tls::{Identity, TlsAcceptor};

use super::stage::*;
use crate::rig::browser::Browser;
use crate::rig::*;

async fn status_with(cookie: &serde_json::Value, url: &str) -> u16 {
    let request = http().get(url).header("cookie", format!("hookonce={}", cookie["value"].as_str().unwrap()));
    request.send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn a_session_outlasts_a_restart_and_no_copy_of_its_cookie_outlasts_the_sign_out() {
    let stage = Stage::new(EFFECTS, APPEND).await;
    stage.receive(&numbered([-1])).await;
    stage.rig.db.until("SELECT count(*) FROM hookonce.console_sessions", &["0"]).await;
    let browser = stage.browser().await;
    let stays = browser.cookie().await;
    browser.open(&stage.at("/sign-in")).await;
    browser.shows(&["Overview"]).await;
    browser.set_cookie(&serde_json::json!({ "name": "hookonce", "value": "" })).await;
    browser.open(&stage.console).await;
    browser.enter("token", "admin token").await;
    browser.shows(&["Sign out"]).await;
    let copy = browser.cookie().await;
    browser.click("Sign out").await;
    browser.shows(&["Your token"]).await;

    let is_refused = async |stage: &Stage| {
        browser.set_cookie(&copy).await;
        browser.open(&stage.at("/held/show?id=e-1")).await;
        assert!(!browser.shows(&["Your token"]).await.contains("check constraint"));
        eventually(async || {
            (status_with(&stays, &stage.at("/held")).await == 200).then_some(()).ok_or("refused".into())
        })
        .await;
    };
    is_refused(&stage).await;
    drop(stage.run);
    let handlers = format!("{SHOP}{}", lab::handler_sections("team", APPEND));
    let stage = Stage::of(stage.rig, &handlers).await;
    is_refused(&stage).await;

    stage.run.stop().await;
    stage.rig.configure(&format!("{}{handlers}", CONSOLE.replace("admin token", "new token")));
    let run = stage.rig.start("run").await;
    assert_eq!(status_with(&stays, &run.url("console").await).await, 401, "a new token ends the old one's sessions");
}

#[tokio::test]
async fn consoles_share_sessions_and_let_one_in_while_their_database_is_away() {
    let own = services::Own::new("postgres");
    let rig = Rig::on(&services::SHARED.0, Database::on(&own.up(), EFFECTS).await, "");
    let stage = Stage::of(rig, &format!("{SHOP}{}", lab::handler_sections("team", APPEND))).await;
    stage.rig.db.until("SELECT count(*) FROM hookonce.console_sessions", &["0"]).await;
    let second = stage.rig.start("console").await;
    let (browser, second) = (stage.browser().await, second.url("console").await);
    let cookie = browser.cookie().await;
    let becomes = async |status| {
        eventually(async || {
            (status_with(&cookie, &format!("{second}/history")).await == status)
                .then_some(())
                .ok_or(format!("not {status}"))
        })
        .await
    };
    becomes(200).await;

    let third = stage.rig.start("console").await;
    own.down();
    // This one has never seen the session, and cannot look it up.
    let key = browser.evaluate("document.querySelector('[name=key]').value").await.unwrap();
    let sign_out = http().post(third.url("console").await + "/sign-out").body(format!("key={}", key.as_str().unwrap()));
    let answer =
        sign_out.header("cookie", format!("hookonce={}", cookie["value"].as_str().unwrap())).send().await.unwrap();
    assert!(
        answer.headers().contains_key("set-cookie") && answer.text().await.unwrap().contains("a copy of your cookie")
    );
    drop(third);
    browser.awaits(&stage.console, &["The database of team cannot be asked"]).await;
    browser.click("Sign out").await;
    browser.shows(&["signed out on this console", "a copy of your cookie may work on another"]).await;
    assert_eq!(status_with(&cookie, &stage.console).await, 401);
    browser.enter("token", "admin token").await;
    browser.shows(&["The database of team cannot be asked"]).await;
    own.up();
    becomes(401).await;
    browser.awaits(&stage.console, &["Sign out", "team running"]).await;
}

/// Ends TLS, as a load balancer does. Gives its URL, before it is told where to lead.
async fn tls_proxy(rig: &Rig) -> (String, tokio::sync::oneshot::Sender<String>) {
    let (certificate, key) = services::certificate(rig.dir.path(), "proxy");
    let identity = Identity::from_pkcs8(&std::fs::read(certificate).unwrap(), &std::fs::read(key).unwrap()).unwrap();
    let acceptor = tokio_native_tls::TlsAcceptor::from(TlsAcceptor::new(identity).unwrap());
    let (listener, (tell, told)) =
        (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), tokio::sync::oneshot::channel());
    let url = format!("https://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let target: String = told.await.unwrap();
        while let Ok((client, _)) = listener.accept().await {
            let (acceptor, target) = (acceptor.clone(), target.clone());
            tokio::spawn(async move {
                let (mut client, mut server) =
                    (acceptor.accept(client).await.ok()?, tokio::net::TcpStream::connect(target).await.ok()?);
                tokio::io::copy_bidirectional(&mut client, &mut server).await.ok()
            });
        }
    });
    (url, tell)
}

#[tokio::test]
async fn behind_a_tls_proxy_the_cookie_is_secure_and_the_forms_work() {
    let rig = Rig::new(EFFECTS, "").await;
    let (public, lead_to) = tls_proxy(&rig).await;
    let stage =
        Stage::of(rig, &format!("public_url = '{public}'\n{SHOP}{}", lab::handler_sections("team", APPEND))).await;
    lead_to.send(stage.console.replace("http://", "")).unwrap();
    stage.receive(&numbered([-1])).await;

    let browser = signed_in(&format!("{public}/held?consumer=team")).await;
    let cookie = browser.cookie().await;
    assert_eq!([&cookie["secure"], &cookie["httpOnly"]], [true, true]);
    browser.click("Discard").await;
    browser.click("Discard 1").await;
    browser.shows(&["1 discarded"]).await;
    assert!(browser.address().await.starts_with(&public));
    browser.click("Sign out").await;
    browser.shows(&["Your token"]).await;
    assert_eq!(status_with(&cookie, &stage.console).await, 401);
}

#[tokio::test]
async fn guessing_is_slowed_on_every_way_in_and_sessions_go_on() {
    let stage = Stage::new(EFFECTS, APPEND).await;
    let browser = stage.browser().await;
    let try_token = async |way: usize, token: &str| {
        let request = match way % 3 {
            0 => http().post(stage.at("/sign-in")).body(format!("token={token}")),
            1 => http().get(stage.at("/api/history")).bearer_auth(token),
            _ => http().get(stage.at("/history")).bearer_auth(token),
        };
        request.send().await.unwrap().status().as_u16()
    };
    let mut statuses = Vec::new();
    for guess in 0..120 {
        statuses.push(try_token(guess, &format!("guess{guess}")).await);
    }
    assert_eq!(statuses[..20], [401; 20]);
    for way in 0..3 {
        assert!(statuses.iter().skip(way).step_by(3).any(|it| *it == 429), "{statuses:?}");
    }
    let with_guess = async || [try_token(1, &unique("guess")).await, try_token(1, "admin token").await];
    eventually(async || {
        (with_guess().await == [429, 429]).then_some(()).ok_or("a right token gives itself away".into())
    })
    .await;
    browser.click("History").await;
    browser.shows(&["Nobody has"]).await;
    eventually(async || (try_token(1, "admin token").await == 200).then_some(()).ok_or("still shut out".into())).await;
}

#[tokio::test]
async fn the_sign_in_page_says_where_the_token_is_and_links_may_carry_anything() {
    let stage = Stage::new(EFFECTS, APPEND).await;
    stage.receive(&numbered([-1])).await;
    assert_eq!(http().get(stage.at("/sign-in")).send().await.unwrap().status(), 200);
    let browser = Browser::start().await;
    browser.open(&stage.at("/sign-in?utm_source=chat")).await;
    browser.shows(&["CONSOLE_TOKEN in the file hookonce.env"]).await;
    browser.enter("token", "admin token").await;
    browser.shows(&["Overview"]).await;
    for (path, text) in [
        ("/?", "team has 1 dead letter"),
        ("/events?", "e-1"),
        ("/search?id=e-1&", "Payload"),
        ("/search?", "Type an ID"),
        ("/held?", "1 dead in team"),
        ("/held/list?", "dead e-1"),
        ("/held/show?id=e-1&", "Payload"),
        ("/change?action=discard&id=e-1&", "Discard 1 held event?"),
        ("/history?", "Nobody has"),
    ] {
        browser.open(&stage.at(&format!("{path}utm_source=chat&fbclid="))).await;
        browser.shows(&[text]).await;
    }
}

also_on_the_built_in_log!(a_session_outlasts_a_restart_and_no_copy_of_its_cookie_outlasts_the_sign_out);
