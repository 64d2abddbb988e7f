//! Calls that are under way when the process is told to end. Each may have taken effect.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};

use laas_evidence::Digest;
use laas_gate::live::EffectOutcome;

use crate::guard::{Guard, Permit};
use crate::support::{lock, spawn};

/// As a shell gives for a program that was interrupted.
const EXIT_CODE: i32 = 130;

/// By receipt, the action of each call whose effect is not yet reported. A signal is the whole
/// process's, and so is this.
static UNDER_WAY: Mutex<BTreeMap<String, Digest>> = Mutex::new(BTreeMap::new());

/// Makes a call, and reports what `send` says came of it.
pub(super) fn settled<T>(
    guard: &Guard,
    permit: &Permit,
    send: impl FnOnce() -> (T, EffectOutcome),
) -> T {
    let effect = permit.dispatch.clone().filter(|_| permit.report_effect);
    lock(&UNDER_WAY).extend(effect.clone());
    let (reply, outcome) = send();
    guard.settle(permit, outcome);
    effect.and_then(|(receipt, _)| lock(&UNDER_WAY).remove(&receipt));
    reply
}

/// From now on, a signal ends the process only once those effects are reported as unknown.
pub(super) fn watch(proxy: Arc<impl AsRef<Guard> + Send + Sync + 'static>) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let signalled = {
        let _inside = runtime.enter();
        ending_signal()?
    };
    let proxy = Arc::downgrade(&proxy);
    spawn(move || {
        runtime.block_on(signalled);
        // While this is held, no other call is sent.
        let under_way = lock(&UNDER_WAY);
        if let Some(proxy) = proxy.upgrade() {
            for (receipt, action) in under_way.iter() {
                (*proxy).as_ref().report(receipt, EffectOutcome::Unknown, *action);
            }
        }
        std::process::exit(EXIT_CODE)
    })
}

#[cfg(unix)]
fn ending_signal() -> io::Result<impl Future> {
    use tokio::signal::unix::{SignalKind, signal};
    let [interrupt, terminate, hangup] =
        [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(signal);
    let mut signals = [interrupt?, terminate?, hangup?];
    Ok(std::future::poll_fn(move |context| {
        let mut polled = signals.iter_mut().map(|signal| signal.poll_recv(context));
        polled.find(|it| it.is_ready()).unwrap_or(std::task::Poll::Pending)
    }))
}

#[cfg(not(unix))]
fn ending_signal() -> io::Result<impl Future> {
    Ok(tokio::signal::ctrl_c())
}
