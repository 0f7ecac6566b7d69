//! Batches and pictures through servers on loopback.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    sync::Mutex,
};

use rawburn::{
    BackendKind, Bayer, Denoiser, DeviceError, Error, Frame, Net, NetKind, Options, Precision, RandomNet, Region,
    Request, Server,
    raw::{Batch, Event, Outcome, Summary},
};

use super::{
    fixtures::{
        Scratch,
        programs::{self, RAWBURN},
    },
    sharing::{assert_same_as_local, files_by_device, report, shoot},
};
use crate::support::noise;

const TOKEN: &str = "the token of these tests";

fn serve(listen: &str) -> Command {
    let mut command = Command::new(RAWBURN);
    command.args(["serve", "--backend", "cpu", "--threads", "1", "--listen", listen]).env("RAWBURN_TOKEN", TOKEN);
    command
}

/// `rawburn serve`, killed on drop.
struct Serving {
    process: Child,
    address: String,
}

impl Serving {
    fn start() -> Self {
        let process = serve("127.0.0.1:0").stdout(Stdio::piped()).spawn().unwrap();
        let mut serving = Self { process, address: String::new() };
        let line = BufReader::new(serving.process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        serving.address = line.rsplit(' ').next().unwrap().into();
        serving
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

fn client(scratch: &Scratch, addresses: &[&str], token: &str) -> Command {
    let mut command = programs::denoise_in(scratch.path(), ["in", "-o", "out"]);
    command.args(addresses.iter().flat_map(|address| ["--remote", address])).env("RAWBURN_TOKEN", token);
    command
}

fn on_cpu() -> Options {
    Options::new().backend(BackendKind::Cpu)
}

/// Runs a batch on servers, and calls `harm` once its first file is done. Gives its warnings too.
fn harmed_batch(scratch: &Scratch, addresses: &[&str], harm: impl FnOnce() + Send) -> (Summary, Vec<String>) {
    let (harm, warnings) = (Mutex::new(Some(harm)), Mutex::new(Vec::new()));
    let servers = addresses.iter().map(|&address| Options::new().remote(address, TOKEN));
    let batch = Batch::new([scratch.path().join("in")]).output(scratch.path().join("out")).devices(servers);
    let summary = batch.run(&[Net::shipped()], &on_cpu(), |event| match event {
        Event::File(_) => harm.lock().unwrap().take().into_iter().for_each(|harm| harm()),
        Event::Warning(warning) => warnings.lock().unwrap().push(warning.to_owned()),
        _ => {}
    });
    let summary = summary.unwrap();
    assert!(summary.reports.iter().all(|report| matches!(report.outcome, Outcome::Written(_))), "{summary:?}");
    assert_same_as_local(scratch, "out");
    (summary, warnings.into_inner().unwrap())
}

#[test]
fn two_servers_give_the_same_files_as_a_local_run() {
    let (scratch, servers) = (shoot(8), [Serving::start(), Serving::start()]);
    let report = report(&mut client(&scratch, &[&servers[0].address, &servers[1].address], TOKEN));
    assert_same_as_local(&scratch, "out");
    assert!(matches!(files_by_device(&report)[..], [(1..), (1..)]), "{report}");
    assert!(report["devices"][0]["backend"] == "remote" && report["devices"][1]["backend"] == "remote", "{report}");
    assert!(report["warnings"].as_array().unwrap().is_empty(), "{report}");
}

#[test]
fn killing_one_of_two_servers_in_mid_batch_loses_nothing() {
    // More files than any machine has lanes, so that some begin after the kill.
    let (scratch, [mut doomed, other]) = (shoot(24), [Serving::start(), Serving::start()]);
    let (summary, warnings) =
        harmed_batch(&scratch, &[&doomed.address, &other.address], || doomed.process.kill().unwrap());
    assert!(matches!(&warnings[..], [one] if one.contains(&doomed.address) && one.contains("lost")), "{warnings:?}");
    assert!(summary.devices.len() == 2 && summary.devices.iter().all(|info| info.backend == BackendKind::Remote));
}

#[cfg(unix)]
#[test]
fn this_machine_takes_over_when_the_only_server_stalls() {
    let (scratch, server) = (shoot(16), Serving::start());
    let (summary, warnings) =
        harmed_batch(&scratch, &[&server.address], || crate::support::signal(&server.process, "STOP"));
    assert!(matches!(&warnings[..], [one] if one.contains(&server.address)), "{warnings:?}");
    let backends: Vec<_> = summary.devices.iter().map(|info| info.backend).collect();
    assert_eq!(backends, [BackendKind::Remote, BackendKind::Cpu]);
}

#[test]
fn a_server_that_never_answers_is_named_and_left_out() {
    let (scratch, server) = (shoot(2), Serving::start());
    let deaf = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = deaf.local_addr().unwrap().to_string();
    let report = report(&mut client(&scratch, &[&address, &server.address], TOKEN));
    assert!(report["warnings"][0].as_str().unwrap().contains(&format!("no answer from {address}")), "{report}");
    assert_eq!((files_by_device(&report), &report["devices"][0]["backend"]), (vec![2], &"remote".into()));
}

#[test]
fn a_wrong_token_is_refused_clearly_and_the_server_goes_on() {
    let (scratch, server) = (shoot(2), Serving::start());
    let (status, said) = programs::outcome(&mut client(&scratch, &[&server.address], "another token"));
    assert!(status == Some(1) && said.contains("wrong token") && said.contains(&server.address), "{said}");
    assert!(scratch.files("out").is_empty() && !said.contains("another token"));
    assert_eq!(report(&mut client(&scratch, &[&server.address], TOKEN))["devices"][0]["backend"], "remote");
}

#[test]
fn neither_end_starts_without_a_token_or_a_usable_address() {
    let (scratch, taken) = (shoot(1), std::net::UdpSocket::bind("127.0.0.1:0").unwrap());
    let taken = taken.local_addr().unwrap().to_string();
    let refused = |command: &mut Command, cause| {
        let (status, said) = programs::outcome(command);
        assert!(status == Some(1) && said.contains(cause), "{said}");
    };
    refused(serve("127.0.0.1:0").env_remove("RAWBURN_TOKEN"), "RAWBURN_TOKEN is not set");
    refused(serve("127.0.0.1:0").env("RAWBURN_TOKEN", " "), "RAWBURN_TOKEN is not set");
    refused(&mut serve(&taken), "cannot listen at");
    refused(&mut serve("127.0.0.1"), "is not HOST:PORT");
    refused(&mut client(&scratch, &[&taken], ""), "RAWBURN_TOKEN is not set");
    refused(&mut client(&scratch, &["127.0.0.1"], TOKEN), "is not HOST:PORT");
    assert!(programs::outcome(Command::new(RAWBURN).args(["serve", "--help"])).1.contains("[default: 127.0.0.1:"));
}

#[test]
fn every_kind_of_picture_comes_back_as_it_does_locally() {
    let (options, (width, height)) = (on_cpu().tile(40), (101, 75));
    let server = Server::start("127.0.0.1:0", TOKEN, &options).unwrap();
    let remote = Options::new().remote(server.address().to_string(), TOKEN);
    let floats = noise(3 * width * height, 1);
    let bytes: Vec<u8> = floats.iter().map(|value| (value * 255.0) as u8).collect();
    let counts: Vec<u16> = floats.iter().map(|value| (1000.0 + value * 15000.0) as u16).collect();
    let mosaic = Frame::bayer_with_stride(&counts, width, height, width + 7, Bayer::Gbrg).unwrap();
    let frames = [
        mosaic.with_levels([1000.0, 1010.0, 990.0, 1003.0], [16000.0; 4]).unwrap(),
        Frame::bayer(&bytes[..6], 3, 2, Bayer::Bggr).unwrap(),
        Frame::rgb(&floats, width, height).unwrap(),
    ];
    for frame in frames {
        let net = RandomNet::new(frame.kind()).widths(&[4, 8]).build().unwrap();
        let [here, there]: [Denoiser; 2] =
            [&options, &remote].map(|options| Denoiser::with_options(&net, options).unwrap());
        assert_eq!((there.info().backend, there.info().tile_cells), (BackendKind::Remote, 40));
        let part = Region { x: 1, y: 1, width: frame.width() - 2, height: frame.height() - 1 };
        for request in [Request::new(), Request::new().region(part).planar().levels(30.0, 200.0)] {
            assert!(there.denoise::<f32>(&frame, &request).unwrap() == here.denoise::<f32>(&frame, &request).unwrap());
            assert!(there.denoise::<u16>(&frame, &request).unwrap() == here.denoise::<u16>(&frame, &request).unwrap());
            assert!(there.denoise::<u8>(&frame, &request).unwrap() == here.denoise::<u8>(&frame, &request).unwrap());
        }
    }
}

#[test]
fn a_client_outlasts_its_networks_eviction_and_is_told_what_a_server_cannot_do() {
    let server = Server::start("127.0.0.1:0", TOKEN, &on_cpu()).unwrap();
    let remote = Options::new().remote(server.address().to_string(), TOKEN);
    let net = |seed| RandomNet::new(NetKind::Bayer).widths(&[4]).seed(seed).build().unwrap();
    let (denoiser, samples): (Denoiser, _) = (Denoiser::with_options(&net(0), &remote).unwrap(), noise(256, 2));
    let denoise = || denoiser.denoise::<f32>(&Frame::bayer(&samples, 16, 16, Bayer::Rggb).unwrap(), &Request::new());
    let before = denoise().unwrap();
    (1..=4).for_each(|seed| drop(server.prepare(&net(seed)).unwrap()));
    assert_eq!(denoise().unwrap(), before);

    assert!(matches!(denoiser.infer(&samples, 8, 8), Err(Error::Device(DeviceError::Unsupported { .. }))));
    let in_f16: Result<Denoiser, _> = Denoiser::with_options(&net(0), &remote.clone().precision(Precision::F16));
    assert!(in_f16.unwrap_err().to_string().contains("precision"));
    assert!(!format!("{remote:?} {server:?}").contains(TOKEN));
    drop(server);
    assert!(matches!(denoise(), Err(Error::Device(DeviceError::Lost { .. }))));
}
