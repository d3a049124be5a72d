//! A visitor's signed place or pass.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use tower_weir::Key;

use crate::clock::Moment;
use crate::line::Place;

const VERSION: u8 = 1;
// What a signed message is, after the version.
const PLACE: u8 = 0;
const PASS: u8 = 1;
const LOT: u8 = 2;
const ROOM: u8 = 3;

/// The version, the kind, the place and the time.
const BODY: usize = 18;
/// The first half of the HMAC.
const SIGNATURE: usize = 16;
const TEXT: usize = ((BODY + SIGNATURE) * 4).div_ceil(3);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    /// A pass has none.
    pub(crate) place: Option<Place>,
    pub(crate) signed_at: Moment,
}

impl Ticket {
    fn body(&self) -> [u8; BODY] {
        let mut body = [0; BODY];
        body[..2].copy_from_slice(&[VERSION, if self.place.is_some() { PLACE } else { PASS }]);
        body[2..10].copy_from_slice(&self.place.unwrap_or_default().0.to_be_bytes());
        body[10..].copy_from_slice(&self.signed_at.0.to_be_bytes());
        body
    }
}

/// A ticket whose signature is good.
#[derive(Clone, Copy)]
pub(crate) struct Verified {
    pub(crate) ticket: Ticket,
    pub(crate) has_old_secret: bool,
}

/// A room's secrets, ready to use.
#[derive(Clone)]
pub(crate) struct Signer {
    current: Hmac<Sha256>,
    also_accepted: Vec<Hmac<Sha256>>,
}

impl Signer {
    pub(crate) fn new(
        room: &str,
        secret: &[u8],
        also_accepted: &[Vec<u8>],
    ) -> Result<Self, hmac::digest::InvalidLength> {
        // Each room signs with a key of its own, so that one room's ticket is worth nothing in another.
        let for_room = |secret: &[u8]| {
            let key = Hmac::<Sha256>::new_from_slice(secret)?.chain_update([VERSION, ROOM]).chain_update(room);
            Hmac::new_from_slice(&key.finalize().into_bytes())
        };
        let also_accepted = also_accepted.iter().map(|secret| for_room(secret)).collect::<Result<_, _>>()?;
        Ok(Self { current: for_room(secret)?, also_accepted })
    }

    pub(crate) fn sign(&self, ticket: Ticket, visitor: &Key) -> String {
        let (body, mut bytes) = (ticket.body(), [0; BODY + SIGNATURE]);
        bytes[..BODY].copy_from_slice(&body);
        bytes[BODY..].copy_from_slice(&mac(&self.current, &body, visitor).finalize().into_bytes()[..SIGNATURE]);
        URL_SAFE_NO_PAD.encode(bytes)
    }

    pub(crate) fn verify(&self, text: &[u8], visitor: &Key) -> Option<Verified> {
        let mut bytes = [0; BODY + SIGNATURE];
        if text.len() != TEXT || URL_SAFE_NO_PAD.decode_slice(text, &mut bytes).is_err() {
            return None;
        }
        let (body, signature) = bytes.split_at(BODY);
        let ([VERSION, kind @ (PLACE | PASS)], words) = body.split_first_chunk()? else { return None };
        let ([place, signed_at], []) = words.as_chunks() else { return None };
        // The comparison takes constant time.
        let is_signer = |secret| mac(secret, body, visitor).verify_truncated_left(signature).is_ok();
        let signer = [&self.current].into_iter().chain(&self.also_accepted).position(is_signer)?;
        let place = (*kind == PLACE).then_some(Place(u64::from_be_bytes(*place)));
        Some(Verified {
            ticket: Ticket { place, signed_at: Moment(u64::from_be_bytes(*signed_at)) },
            has_old_secret: signer > 0,
        })
    }

    /// The place of a visitor who comes before the opening. It follows from their key, so a second try draws the same.
    pub(crate) fn draw(&self, opening: Moment, visitor: &Key) -> Place {
        let message = [&[VERSION, LOT][..], &opening.0.to_be_bytes()].concat();
        let hash = mac(&self.current, &message, visitor).finalize().into_bytes();
        Place::drawn(hash[..8].iter().fold(0, |lot, byte| lot << 8 | u64::from(*byte)))
    }
}

fn mac(secret: &Hmac<Sha256>, message: &[u8], visitor: &Key) -> Hmac<Sha256> {
    secret.clone().chain_update(message).chain_update(visitor.encoded())
}
