//! Requests to the real servers, on loopback. Each gets an answer, and none a server error.

#![no_main]

use std::future::pending;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::{LazyLock, Mutex};

use randomness_server::{Access, Keyring, Schedule};
use star_fuzz::{Choices, noon, rng};
use star_protocol::http::*;
use star_protocol::token::{Form, Purpose};
use star_protocol::{EpochLength, Measurement, RelaySpec};
use star_server::{Collector, GatewayKey, Keys, Location, Store};
use star_service::{Clock, Config, Server};
use star_simulator::Trial;
use token_server::{Issuer, Key, TrialLogin};

/// An honest request, and the connection that it goes on.
struct Route {
    address: String,
    connection: Mutex<Option<BufReader<TcpStream>>>,
    path: String,
    media_type: &'static str,
    authorization: String,
    body: Vec<u8>,
}

struct World {
    _runtime: tokio::runtime::Runtime,
    gateway: Vec<u8>,
    routes: Vec<Route>,
}

static WORLD: LazyLock<World> = LazyLock::new(|| {
    let (runtime, clock) = (tokio::runtime::Runtime::new().unwrap(), Clock::stopped_at(noon()));
    let listen = || runtime.block_on(Server::bind(Config::new(([127, 0, 0, 1], 0).into())));
    let [randomness, issuer, collector] = [(); 3].map(|()| listen().unwrap());
    let (key, gateway, login) =
        (Key::generate(Form::Plain), GatewayKey::generate(), TrialLogin::generate());
    let trial = star_fuzz::trial(|spec| {
        spec.collector = Some(collector.url());
        spec.tokens = Some(key.spec(issuer.url()));
        spec.relay = Some(RelaySpec::new("https://relay.example", gateway.config()));
    });
    let (task, epoch, purpose) = (trial.task(), Trial::EPOCH, Purpose::Report);

    let report =
        trial.reports(&[Measurement::new(task, &["a", "b"], b"").unwrap()], &[], 0).unwrap();
    let announcement = key.issuer().announce(task, purpose, epoch);
    let verified = key.issuer().pin().verify(task, purpose, epoch, &announcement).unwrap();
    let blinded = verified.request(&[1; 32], 1).unwrap();
    let answer = key.issuer().key(task, purpose, epoch).issue(blinded.as_bytes(), &mut rng());
    let token = blinded.finish(&answer.unwrap()).unwrap()[0].redeem(purpose, epoch, &report);
    let (mut inner, [method, scheme, host, path]) =
        (Vec::new(), ["POST", "https", "collector.example", "/v1/reports"].map(Vec::from));
    let mut message = bhttp::Message::request(method, scheme, host, path);
    message.put_header("content-type", REPORTS);
    message.put_header("authorization", token.to_header());
    message.write_content(&report);
    message.write_bhttp(bhttp::Mode::KnownLength, &mut inner).unwrap();
    let route = |server: &Server, path: &str, media_type, authorization: &str, body: &[u8]| Route {
        address: server.url().replace("http://", ""),
        connection: Mutex::default(),
        path: path.replace("{}", &epoch.to_string()),
        media_type,
        authorization: authorization.into(),
        body: body.into(),
    };
    let bearer = format!("Bearer {}", login.sign("device"));
    let routes = vec![
        route(&randomness, "/v1/epochs/{}/evaluate", RANDOMNESS_REQUEST, "", blinded.as_bytes()),
        route(&issuer, "/v1/epochs/{}/tokens", TOKEN_REQUEST, &bearer, blinded.as_bytes()),
        route(&collector, "/v1/reports", REPORTS, &token.to_header(), &report),
        route(&collector, GATEWAY_PATH, OHTTP_REQUEST, "", &inner),
    ];

    let store = |name| Location::new(star_fuzz::folder().join(name));
    let schedule = Schedule::generate(EpochLength::DAY, epoch, 2, &mut rng()).unwrap();
    let keyring = Keyring::in_memory(schedule, clock.clone());
    runtime.spawn(randomness_server::serve(randomness, keyring, Access::default(), pending()));
    let service = Issuer::open(task, key.clone(), login.login(), &store("quotas"), clock.clone());
    runtime.spawn(service.unwrap().serve(issuer, pending()));
    let (config, mut keys) = (gateway.config().as_bytes().to_vec(), Keys::default());
    (keys.tokens, keys.gateway) = (vec![key], vec![gateway]);
    let store = Store::open_or_create(&store("store"), task).unwrap();
    let mut service = Collector::with_keys(store, keys).unwrap();
    service.clock = clock;
    runtime.spawn(service.serve(collector, pending()));
    World { _runtime: runtime, gateway: config, routes }
});

impl Route {
    /// The answer's status.
    fn send(&self, request: &[u8]) -> u16 {
        let mut slot = self.connection.lock().unwrap();
        // A server may close a connection after any answer, and that shows only at the next request.
        for _ in 0..2 {
            let connect = || BufReader::new(TcpStream::connect(&self.address).unwrap());
            let (mut stream, mut head) = (slot.take().unwrap_or_else(connect), String::new());
            let _ = stream.get_mut().write_all(request);
            while stream.read_line(&mut head).is_ok_and(|len| len > 2) {}
            let Some(status) = head.get(9..12) else { continue };
            let len = head.lines().find_map(|line| line.strip_prefix("content-length: "));
            stream.read_exact(&mut vec![0; len.map_or(0, |len| len.parse().unwrap())]).unwrap();
            *slot = Some(stream);
            return status.parse().unwrap();
        }
        panic!("{} gave no answer", self.path)
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut choices = Choices(bytes);
    let route = choices.pick(&WORLD.routes);
    let mut body = choices.edit(&route.body);
    if route.media_type == OHTTP_REQUEST {
        let sealer = ohttp::ClientRequest::from_encoded_config(&WORLD.gateway).unwrap();
        body = choices.edit(&sealer.encapsulate(&body).unwrap().0);
    }
    // The framing is hyper's to parse, so it stays intact.
    let [authorization, media_type, path] = [&route.authorization, route.media_type, &route.path]
        .map(|text| {
            let mut edited = choices.edit(text.as_bytes());
            edited.retain(|byte| !byte.is_ascii_control());
            edited
        });
    let length = format!("\r\nhost: fuzz\r\ncontent-length: {}\r\n\r\n", body.len());
    let request: [&[u8]; 8] = [
        b"POST ",
        &path,
        b" HTTP/1.1\r\nauthorization: ",
        &authorization,
        b"\r\ncontent-type: ",
        &media_type,
        length.as_bytes(),
        &body,
    ];
    let status = route.send(&request.concat());
    assert!(status < 500, "{} answered {status}", route.path);
});
