//! Random sequences of batches into one folder, with cards, settings and results changing between them.
//!
//! A file is judged by its bytes, against what the library makes of one photo with no batch involved.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    io::{BufRead, BufReader},
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IteratorRandom};
use rawburn::{
    BackendKind, Denoiser, Options, Region,
    raw::{Batch, Event, Format, Outcome, Photo, RawError, Report, Settings, Shard},
};

use super::{FORMATS, NETS, Scratch, batch, photo, rename, snapshot};
use crate::photos::fixtures::{nets, programs};

const SEQUENCES: u64 = 24;
const STEPS: usize = 30;

/// They clash by stem, by letter case, and with each other's numbered names.
const NAMES: [&str; 6] = ["IMG_1.dng", "IMG_1.NEF", "img_1.DNG", "IMG_1-2.dng", "IMG_2.dng", "IMG_3.dng"];
const CARDS: [&str; 4] = ["a", "b", "c", "d"];
const CROP: Region = Region { x: 2, y: 2, width: 8, height: 8 };

/// A file that is cut to fewer bytes than this may have lost its record, and then anyone may replace it.
const RECORD_BYTES: usize = 800;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Recipe {
    net: usize,
    is_weak: bool,
    is_crop: bool,
}

impl Recipe {
    fn strength(self) -> f32 {
        if self.is_weak { 0.5 } else { 1.0 }
    }

    fn settings(self) -> Settings {
        let settings = Settings::new().strength(self.strength());
        if self.is_crop { settings.crop(CROP) } else { settings }
    }
}

/// What a file in the output folder is. A photo is known by its width.
#[derive(Clone, Copy, Debug, PartialEq)]
enum File {
    Result(usize, Recipe),
    Cut(usize),
    Blank,
    Foreign,
}

struct World {
    scratch: Scratch,
    rng: StdRng,
    denoisers: [Denoiser; 2],
    format: Format,
    is_tree: bool,
    recipe: Recipe,
    overwrite: bool,
    /// By path below `in`; `None` for one that is damaged.
    photos: BTreeMap<String, Option<usize>>,
    last_width: usize,
    files: BTreeMap<String, File>,
    expected: HashMap<(usize, Recipe), Vec<u8>>,
    history: Vec<String>,
    /// How often each thing has happened, over all sequences.
    tally: BTreeMap<&'static str, usize>,
}

impl World {
    fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    fn any_path(&mut self) -> String {
        format!("{}/{}", CARDS[self.rng.random_range(0..CARDS.len())], NAMES[self.rng.random_range(0..NAMES.len())])
    }

    /// Letter case is ignored, as some file systems do.
    fn is_free(&self, path: &str) -> bool {
        !self.photos.keys().any(|other| other.eq_ignore_ascii_case(path))
    }

    fn add_photos(&mut self) {
        for _ in 0..3 {
            let path = self.any_path();
            if self.is_free(&path) {
                self.last_width += 1;
                let (bytes, is_sound) = (photo(self.last_width), self.rng.random_bool(0.9));
                self.scratch.write(format!("in/{path}"), if is_sound { &bytes } else { &bytes[..200] });
                self.photos.insert(path, is_sound.then_some(self.last_width));
            }
        }
    }

    fn move_photo(&mut self, from: &str, to: String) {
        if self.is_free(&to) {
            fs::create_dir_all(self.scratch.path().join("in").join(&to[..1])).unwrap();
            rename(&self.scratch, &format!("in/{from}"), &format!("in/{to}"));
            let width = self.photos.remove(from).unwrap();
            self.photos.insert(to, width);
        }
    }

    fn change_cards(&mut self) {
        let Some(one) = self.photos.keys().choose(&mut self.rng).cloned() else { return };
        let card: Vec<String> = self.photos.keys().filter(|path| path[..1] == one[..1]).cloned().collect();
        let other = self.any_path();
        match self.rng.random_range(0..3) {
            0 => self.move_photo(&one, other),
            1 => card.iter().for_each(|path| self.move_photo(path, format!("{}{}", &other[..1], &path[1..]))),
            _ => {
                fs::remove_dir_all(self.scratch.path().join("in").join(&one[..1])).unwrap();
                self.photos.retain(|path, _| !card.contains(path));
            }
        }
    }

    fn damage_a_result(&mut self) {
        let Some((name, &File::Result(width, _))) = self.files.iter().choose(&mut self.rng) else { return };
        let (name, path) = (name.clone(), format!("out/{name}"));
        let bytes = self.scratch.read(&path);
        let len = if self.rng.random_bool(0.3) { 0 } else { self.rng.random_range(0..bytes.len()) };
        if self.rng.random_bool(0.2) {
            fs::remove_file(self.scratch.path().join(path)).unwrap();
            self.files.remove(&name);
        } else {
            self.scratch.write(path, &bytes[..len]);
            self.files.insert(name, if len < RECORD_BYTES { File::Blank } else { File::Cut(width) });
        }
    }

    fn add_foreign_file(&mut self) {
        let path = self.any_path();
        let stem = &path[if self.is_tree { 0 } else { 2 }..path.len() - 4];
        let name = format!("{stem}-denoised.{}", self.format.extension());
        if !self.files.keys().any(|other| other.eq_ignore_ascii_case(&name)) {
            self.scratch.write(format!("out/{name}"), &photo(16));
            self.files.insert(name, File::Foreign);
        }
    }

    fn is_made_of(&mut self, bytes: &[u8], width: usize) -> bool {
        let Self { denoisers, recipe, format, .. } = self;
        let make = || {
            let result = Photo::from_bytes(&photo(width)).unwrap().denoise(&denoisers[recipe.net], &recipe.settings());
            fs::read(Scratch::new().save(&result.unwrap(), "result", *format)).unwrap()
        };
        self.expected.entry((width, *recipe)).or_insert_with(make) == bytes
    }

    /// Runs some of the cards, and holds every file against what it was before.
    fn run(&mut self, may_end_early: bool) {
        let is_tree = self.is_tree;
        let mut cards: Vec<String> = self.photos.keys().map(|path| format!("in/{}", &path[..1])).collect();
        cards.dedup();
        cards.retain(|_| is_tree || !may_end_early || self.rng.random_bool(0.6));
        if cards.is_empty() {
            return;
        }
        let is_given = |(path, _): &(&String, _)| cards.iter().any(|card| card[3..] == path[..1]);
        let given: BTreeMap<String, Option<usize>> =
            self.photos.iter().filter(is_given).map(|(path, width)| (path.clone(), *width)).collect();
        let inputs = if is_tree { "in".into() } else { cards.join(" ") };
        let batch = batch(&self.scratch, &inputs).recursive(is_tree).format(self.format);
        let batch = batch.settings(self.recipe.settings()).overwrite(self.overwrite);
        let (sources, before) = (snapshot(&self.scratch, "in"), snapshot(&self.scratch, "out"));
        let way = self.rng.random_range(if may_end_early { 0..8 } else { 2..8 });
        self.history.push(format!("way {way}, {:?}, overwrite {}: {given:?}", self.recipe, self.overwrite));
        let reports = match way {
            0 => self.kill(&inputs),
            1 => self.finish(&batch, true),
            2 => (1..=3)
                .flat_map(|part| self.finish(&batch.clone().shard(Shard::new(part, 3).unwrap()), false))
                .collect(),
            3 => self.finish(&batch.devices([cpu(), cpu()]), false),
            _ => self.finish(&batch, false),
        };
        assert!(snapshot(&self.scratch, "in") == sources, "a source has changed");
        self.check_changes(&before, &Vec::from_iter(given.values().flatten().copied()), way == 0);
        assert!(way == 0 || reports.len() == given.len());
        for report in reports {
            let width = given.iter().find(|(path, _)| report.source.ends_with(path)).unwrap().1;
            self.check_report(&report, *width, way == 1);
        }
    }

    fn finish(&self, batch: &Batch, stops: bool) -> Vec<Report> {
        let stop = Arc::new(AtomicBool::new(false));
        let is_written = |event: Event| matches!(event, Event::File(Report { outcome: Outcome::Written(_), .. }));
        let tell = |event: Event| _ = stop.fetch_or(stops && is_written(event), Relaxed);
        batch.clone().stop_on(stop.clone()).run(&NETS[self.recipe.net..][..1], &cpu(), tell).unwrap().reports
    }

    /// Kills the command once it has written one result, which is when it is at work on others.
    fn kill(&self, inputs: &str) -> Vec<Report> {
        let Recipe { net, is_crop, .. } = self.recipe;
        self.scratch.write("net.onnx", &NETS[net].to_onnx());
        let format = if self.format == Format::CfaDng { "cfa-dng" } else { self.format.extension() };
        let line = format!("{inputs} -o out/ --model net.onnx --format {format} --strength {}", self.recipe.strength());
        let flags = [(self.is_tree, "-r"), (self.overwrite, "--overwrite"), (is_crop, "--crop=2,2,8,8")];
        let flags = flags.into_iter().filter_map(|(is_set, flag)| is_set.then_some(flag));
        let mut command = programs::denoise_in(self.scratch.path(), line.split(' ').chain(flags));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        BufReader::new(child.stdout.as_mut().unwrap()).lines().find(|line| line.as_ref().unwrap().contains(" -> "));
        child.kill().unwrap();
        assert_ne!(child.wait().unwrap().code(), Some(2));
        Vec::new()
    }

    fn check_changes(&mut self, before: &BTreeMap<String, Vec<u8>>, widths: &[usize], was_killed: bool) {
        let is_part = |name: &str| name.contains(".rawburn-");
        let after = snapshot(&self.scratch, "out");
        assert!(before.keys().all(|name| after.contains_key(name) || is_part(name)), "a file is gone");
        for (name, bytes) in after.iter().filter(|(name, bytes)| before.get(*name) != Some(bytes)) {
            if was_killed && is_part(name) {
                continue;
            }
            let width = widths.iter().copied().find(|&width| self.is_made_of(bytes, width));
            let width = width.unwrap_or_else(|| panic!("{name} is no result of this run"));
            let what = match self.files.insert(name.clone(), File::Result(width, self.recipe)) {
                None if was_killed => "written before a kill",
                None if name.contains("-2-2-") || name.contains("-3-") => "numbered",
                None => "written",
                Some(File::Blank) => "blank replaced",
                Some(File::Cut(own)) if own == width => "cut replaced",
                Some(File::Result(own, _)) if own == width && self.overwrite => "overwritten",
                Some(File::Result(own, old)) if own == width && old.is_crop && !self.recipe.is_crop => "crop replaced",
                Some(lost) => panic!("{name}, which was {lost:?}, has been replaced for photo {width}"),
            };
            self.count(what);
        }
    }

    fn check_report(&mut self, report: &Report, width: Option<usize>, was_stopped: bool) {
        if was_stopped && matches!(report.outcome, Outcome::Failed(RawError::Interrupted)) {
            return self.count("interrupted");
        }
        let Some(width) = width else {
            assert!(matches!(report.outcome, Outcome::Failed(RawError::Damaged { .. })), "{report:?}");
            return self.count("failed");
        };
        let is_own = |(_, file): &(_, &File)| matches!(**file, File::Result(own, _) | File::Cut(own) if own == width);
        let own: Vec<_> = self.files.iter().filter(is_own).collect();
        let [(name, &File::Result(_, recipe))] = own[..] else { panic!("photo {width} has {own:?}: {report:?}") };
        assert!(report.result.ends_with(name) && (self.recipe.is_crop || !recipe.is_crop), "{name}: {report:?}");
        match report.outcome {
            Outcome::Written(_) => assert_eq!(recipe, self.recipe),
            Outcome::Kept if !self.overwrite => {
                assert_eq!(report.warnings.is_empty(), recipe == self.recipe, "{recipe:?}: {report:?}");
                let is_renamed = !name.contains(&*report.source.file_stem().unwrap().to_string_lossy());
                self.count(if is_renamed { "kept after renaming" } else { "kept" });
                if recipe != self.recipe {
                    self.count("warned");
                }
            }
            _ => panic!("{report:?}"),
        }
    }

    fn step(&mut self) {
        match self.rng.random_range(0..12) {
            0 | 1 => self.add_photos(),
            2 | 3 => self.change_cards(),
            4 | 5 => self.damage_a_result(),
            6 => self.add_foreign_file(),
            7 => {
                let [other_net, is_weak, is_crop, overwrite] = [(); 4].map(|()| self.rng.random_bool(0.3));
                (self.recipe, self.overwrite) = (Recipe { net: other_net.into(), is_weak, is_crop }, overwrite);
            }
            _ => self.run(true),
        }
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{:#?}\n{:#?}", self.history, self.files);
        }
    }
}

fn cpu() -> Options {
    Options::new().backend(BackendKind::Cpu)
}

#[test]
fn after_any_sequence_of_batches_each_photo_has_one_right_result_and_no_other_file_has_changed() {
    let (denoisers, mut tally) = (NETS.each_ref().map(nets::on_cpu), BTreeMap::new());
    for seed in 0..SEQUENCES {
        let mut world = World {
            scratch: Scratch::new(),
            rng: StdRng::seed_from_u64(seed),
            denoisers: denoisers.clone(),
            format: FORMATS[seed as usize / 2 % FORMATS.len()],
            is_tree: seed % 2 == 1,
            recipe: Recipe::default(),
            overwrite: false,
            photos: BTreeMap::new(),
            last_width: 16,
            files: BTreeMap::new(),
            expected: HashMap::new(),
            history: vec![format!("seed {seed}")],
            tally,
        };
        world.add_photos();
        (0..STEPS).for_each(|_| world.step());
        (world.recipe.is_crop, world.overwrite) = (false, false);
        world.run(false);
        tally = std::mem::take(&mut world.tally);
    }
    assert_eq!(tally.len(), 12, "some things never happened: {tally:?}");
}
