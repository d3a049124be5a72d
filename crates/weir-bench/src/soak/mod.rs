//! Minutes of rude traffic against the real flash sale, to show that its memory and descriptors stay flat.

mod crowd;
mod ledger;
mod minute;
mod server;
mod visit;

use std::net::SocketAddr;
use std::path::PathBuf;

use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep, sleep_until};

use self::crowd::{WAVE_EVERY, WAVE_LASTS};
use self::ledger::Ledger;
use self::minute::Minute;
use self::server::Server;
use self::visit::{Fate, HangUp};
use crate::Outcome;
use crate::report::Report;
use crate::rounds::median;

const WAVES_A_MINUTE: u32 = 60 / WAVE_EVERY.as_secs() as u32;

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// How long to run, from 3 to 60. The first minute is a warm-up
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(3..=60))]
    minutes: u32,
    /// Items on sale. A sale keeps every ticket, so they must sell out in the warm-up
    #[arg(long, default_value_t = 3000)]
    stock: u64,
    /// The flash-sale binary [default: the one beside this program]
    #[arg(long, value_name = "PATH")]
    server: Option<PathBuf>,
    /// A policy file for the server, in place of its built-in stack
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
}

struct Soak {
    server: Server,
    address: SocketAddr,
    ledger: Ledger,
}

pub(crate) fn run(report: &mut Report, options: &Options) -> Outcome {
    if !cfg!(target_os = "linux") {
        return Err("the soak reads the server's memory from /proc; run it on Linux".into());
    }
    let binary = options.server.clone().unwrap_or(std::env::current_exe()?.with_file_name("flash-sale"));
    let (server, address) = Server::start(&binary, options.stock, options.policy.as_deref())?;
    let soak = Soak { server, address, ledger: Ledger::default() };
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(soak.run(report, options.minutes))
}

impl Soak {
    async fn run(mut self, report: &mut Report, length: u32) -> Outcome {
        report.text(Minute::HEADING)?;
        let mut minutes = Vec::new();
        for number in 1..=length {
            let minute = self.minute(number).await?;
            report.record(&minute, &minute.line())?;
            minute.check_exercised()?;
            if !self.ledger.is_sold_out() {
                return Err(
                    "the stock outlasted the warm-up, and its tickets would look like a leak; lower --stock".into()
                );
            }
            minutes.push(minute);
        }
        let seen = self.ledger.sold();
        self.ask_again().await?;
        self.ledger.check_against(visit::stock_level(self.address).await?)?;
        let (sold, unseen) = (self.ledger.sold(), self.ledger.sold() - seen);
        report.text(&format!("each of {sold} tickets has one buyer; {unseen} were sold to buyers who had hung up"))?;
        match &minutes[..] {
            [_warm_up, first, .., last] => last.check_no_growth_since(first),
            _ => Err("a soak takes 3 minutes or more".into()),
        }
    }

    async fn minute(&mut self, number: u32) -> Outcome<Minute> {
        let (mut minute, mut resident) = (Minute::new(number), Vec::new());
        for wave in (number - 1) * WAVES_A_MINUTE..number * WAVES_A_MINUTE {
            let next_wave = Instant::now() + WAVE_EVERY;
            let at_the_crest = async {
                sleep(WAVE_LASTS).await;
                self.server.descriptors()
            };
            let (visitors, peak) =
                futures_util::future::try_join(crowd::wave(self.address, wave), at_the_crest).await?;
            let fates = || visitors.iter().flat_map(|visitor| visitor.fates.iter().map(|&fate| (&*visitor.id, fate)));
            fates().for_each(|(_, fate)| minute.count(fate));
            self.ledger.record(fates())?;
            sleep_until(next_wave).await;
            resident.push(self.server.resident_kib()? as f64);
            minute.descriptors_idle = minute.descriptors_idle.min(self.server.descriptors()?);
            minute.descriptors_peak = minute.descriptors_peak.max(peak);
        }
        minute.resident_kib = median(resident) as u64;
        Ok(minute)
    }

    /// Those who hung up learn whether they hold a ticket. So few ask at once that none is shed.
    async fn ask_again(&mut self) -> Outcome {
        for buyers in self.ledger.take_unsure().chunks(8) {
            let fates = try_join_all(buyers.iter().map(|buyer| visit::buy(self.address, buyer, HangUp::Never))).await?;
            if let Some(fate) = fates.iter().find(|fate| !matches!(fate, Fate::Ticket(_) | Fate::SoldOut)) {
                return Err(format!("the idle server still refuses buyers: {fate:?}").into());
            }
            self.ledger.record(buyers.iter().map(String::as_str).zip(fates))?;
        }
        Ok(())
    }
}
