//! The decision about one request.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tower_weir::custom::{Admit, Arrival, Decision, Figure};
use tower_weir::{Head, Key, Pressure, Priority};

use crate::answer::{self, Format, Render};
use crate::carrier::Carrier;
use crate::client::{Ask, Client, Given};
use crate::clock::Moment;
use crate::line::{GRACE, Place};
use crate::stats::RoomStats;
use crate::ticket::{Signer, Ticket, Verified};
use crate::used_places::UsedPlaces;

/// By then the line has heard of everyone who joined earlier, so a quick second request overtakes nobody.
const FIRST_TURN_AFTER: Duration = Duration::from_millis(500);
/// A place that is about to enter is not renewed, so that a used ticket cannot be kept alive.
const RENEWED_IF_WAIT_OVER: Duration = Duration::from_secs(5);
/// A ticket is signed anew when this part of its life is over.
const RENEWALS_IN_A_LIFE: u32 = 10;
/// While the room is closed, visitors are told to poll as if they had this much longer to wait.
const CLOSED_FOR: Duration = Duration::from_secs(160);
/// A visitor who is told to give up counts as waiting for this long. So those who ask on are first if the room opens again,
/// and those who leave hardly delay that.
const LINGERS_FOR: Duration = Duration::from_millis(1500);

pub(crate) type Classify = Arc<dyn Fn(&Head<'_>) -> Priority + Send + Sync>;

/// One build's settings, over the state that all builds share.
pub(crate) struct Rules {
    pub(crate) client: Arc<Client>,
    pub(crate) used_places: Arc<UsedPlaces>,
    /// Signs where no secret is given.
    pub(crate) random_secret: [u8; 32],
    pub(crate) signer: Signer,
    pub(crate) carrier: Carrier,
    pub(crate) pass_time: Duration,
    pub(crate) place_time: Duration,
    pub(crate) skip_from: Priority,
    pub(crate) classify: Option<Classify>,
    pub(crate) render: Option<Render>,
}

#[derive(Clone)]
pub(crate) struct Room(pub(crate) Arc<Rules>);

/// What is kept of a request without a pass.
#[derive(Clone, Copy)]
struct Visitor {
    key: Key,
    held: Option<(Place, Verified)>,
    format: Format,
    is_shadow: bool,
}

impl Admit for Room {
    fn admit(&self, arrival: &Arrival<'_>) -> Decision {
        let (rules, head, key) = (&*self.0, arrival.head(), arrival.key());
        let stated = || head.extensions().get().copied().unwrap_or_default();
        if rules.classify.as_ref().map_or_else(stated, |classify| classify(head)) >= rules.skip_from {
            return Decision::admit();
        }
        let now = rules.client.clock.now();
        let held = match rules.best_ticket(head, key, now) {
            None => None,
            Some(verified) => match verified.ticket.place {
                Some(place) => Some((place, verified)),
                None if verified.has_old_secret => return rules.pass(key, verified.ticket.signed_at, now),
                None => return Decision::admit(),
            },
        };
        let mut visitor = Visitor { key: *key, held, format: Format::of(head), is_shadow: arrival.is_shadow() };
        match held.and_then(|(place, _)| rules.used_places.used_at(place, key)) {
            // The reply with the pass was lost, or another tab has it.
            Some(used_at) if now - used_at < rules.pass_time => return rules.pass(key, used_at, now),
            Some(_) => visitor.held = None,
            None => {}
        }
        self.receive(&visitor, now)
    }

    fn figures(&self) -> Vec<Figure> {
        let stats = self.stats();
        let mut figures = vec![
            Figure::new("waiting", "In line", stats.waiting as f64),
            Figure::new("rate", "Let in each second", stats.rate),
            Figure::flag("closed", "Closed", stats.is_closed),
        ];
        if self.0.client.settings.load().store.is_some() {
            figures.push(Figure::flag("store_failing", "Store is down", stats.store_is_failing));
        }
        figures
    }

    fn pressure(&self) -> Pressure {
        self.0.client.settings.load().pace.pressure.clone()
    }
}

impl Room {
    pub(crate) fn stats(&self) -> RoomStats {
        let client = &self.0.client;
        client.outlook(client.clock.now());
        client.stats()
    }

    fn receive(&self, visitor: &Visitor, now: Moment) -> Decision {
        let rules = &*self.0;
        let outlook = rules.client.outlook(now);
        let ask = match visitor.held {
            _ if outlook.view.notice.is_some() => return rules.turn_away(visitor, None, now),
            None if visitor.is_shadow => Ask::Trial,
            None => Ask::Join,
            Some(_) if outlook.rate == 0.0 => Ask::Look,
            Some((place, held)) if place < outlook.view.cutoff && now - held.ticket.signed_at >= FIRST_TURN_AFTER => {
                Ask::Turn
            }
            Some(_) => return rules.turn_away(visitor, None, now),
        };
        let is_look = matches!(ask, Ask::Look);
        match rules.client.ask(ask, now) {
            Ok(given) => rules.conclude(visitor, given, now),
            Err(pending) => {
                let (room, visitor) = (self.clone(), *visitor);
                Decision::later(async move {
                    let (given, client) = (pending.given().await, &room.0.client);
                    let now = client.clock.now();
                    match is_look && client.outlook(now).rate > 0.0 {
                        true => room.receive(&visitor, now),
                        false => room.0.conclude(&visitor, given, now),
                    }
                })
            }
        }
    }
}

impl Rules {
    /// A pass, or else the lowest place, among the request's good tickets.
    fn best_ticket(&self, head: &Head<'_>, key: &Key, now: Moment) -> Option<Verified> {
        let mut has_any = false;
        let tickets = self.carrier.tickets(head.headers()).inspect(|_| has_any = true);
        let best = tickets
            .filter_map(|text| self.signer.verify(text, key))
            .filter(|Verified { ticket, .. }| now - ticket.signed_at < self.life(ticket))
            .min_by_key(|verified| verified.ticket.place);
        if has_any && best.is_none() {
            self.client.counts.bad_tickets.fetch_add(1, Relaxed);
        }
        best
    }

    fn life(&self, ticket: &Ticket) -> Duration {
        if ticket.place.is_some() { self.place_time } else { self.pass_time }
    }

    fn conclude(&self, visitor: &Visitor, given: Given, now: Moment) -> Decision {
        // An instance's first call can be what tells it that the room is closed.
        if given == Given::Entry && self.client.outlook(now).view.notice.is_none() {
            if let Some((place, _)) = visitor.held {
                self.client.enter(place, now);
                self.used_places.note(place, &visitor.key, now);
            }
            self.client.counts.entered.fetch_add(1, Relaxed);
            return self.pass(&visitor.key, now, now);
        }
        let Given::Number(number) = given else { return self.turn_away(visitor, None, now) };
        self.client.counts.joined.fetch_add(1, Relaxed);
        let opening = self.client.settings.load().pace.opening(now);
        let place = opening.map_or(Place::numbered(number), |opening| self.signer.draw(opening, &visitor.key));
        self.turn_away(visitor, Some(place), now)
    }

    fn pass(&self, key: &Key, since: Moment, now: Moment) -> Decision {
        let pass = self.signer.sign(Ticket { place: None, signed_at: since }, key);
        self.carrier.hand_over(Decision::admit(), pass, self.pass_time.saturating_sub(now - since))
    }

    fn turn_away(&self, visitor: &Visitor, new_place: Option<Place>, now: Moment) -> Decision {
        let outlook = self.client.outlook(now);
        let (view, notice) = (&outlook.view, outlook.view.notice.as_ref());
        let place = new_place.or(visitor.held.map(|(place, _)| place));
        let until_opening =
            self.client.settings.load().pace.opening(now).map_or(Duration::ZERO, |opening| opening - now);
        let delay = if notice.is_some() { CLOSED_FOR } else { until_opening };
        let standing = view.standing(place.unwrap_or(Place::numbered(view.issued)), outlook.rate, delay);
        let decision = answer::refuse(standing, notice, visitor.format, self.render.as_ref());

        let Some(place) = place.filter(|_| !visitor.is_shadow) else { return decision };
        let is_told_to_poll = notice.is_none_or(|notice| notice.is_temporary());
        self.client.see(place, now + if is_told_to_poll { standing.next_poll + GRACE } else { LINGERS_FOR });
        let mut signed_at = now;
        if let Some((_, held)) = visitor.held {
            if let Some(number) = place.number().filter(|number| *number >= view.issued) {
                self.client.recall(number);
            }
            let is_ageing = now - held.ticket.signed_at >= self.place_time / RENEWALS_IN_A_LIFE;
            if !(is_ageing && standing.wait > RENEWED_IF_WAIT_OVER) {
                if !held.has_old_secret {
                    return decision;
                }
                signed_at = held.ticket.signed_at;
            }
        }
        let ticket = self.signer.sign(Ticket { place: Some(place), signed_at }, &visitor.key);
        self.carrier.hand_over(decision, ticket, self.place_time)
    }
}
