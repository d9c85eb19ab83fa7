//! The simulated databases, and every string that they have had. hallsync sees them only by asking.

use std::{borrow::Cow, rc::Rc};

use fastrand::Rng;

use crate::{
    simulate::scenario::{Content, Dialect, GenerationName, Scenario},
    support::clock::Tick,
    value::{Answer, Format, Member, Publishing, Roster},
};

const COMMENT: &str = "# Typed by a person.\n";
/// What stands before and after a string in an application's file.
const AROUND: [&str; 2] = ["password = hunter2\nfdb = ", "\nretries = 3\n"];
/// Every value that hallsync must never quote contains this word, so that a leak can be detected.
pub const PASSWORD: &str = "hunter2";

pub const FRONT_DOOR: &str = "http://store.data.svc:2379";

/// The index of the unrelated database, `test`, and of its only generation. G0 has index 1.
pub const UNRELATED: usize = 0;

pub fn index_of(name: GenerationName) -> usize {
    name.0 + 1
}

/// Splits a copy's text into what comes before the string, the string, and what comes after it.
pub fn unwrapped(text: &str) -> [&str; 3] {
    let unwrap = |[before, after]: [&'static str; 2]| {
        Some([before, text.strip_prefix(before)?.strip_suffix(after)?, after])
    };
    [[COMMENT, ""], AROUND].into_iter().find_map(unwrap).unwrap_or(["", text, ""])
}

/// The entries of an etcd list. A whole-ConfigMap copy separates them by line breaks.
pub fn entries(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', '\n'])
}

pub struct Generation {
    pub database: usize,
    /// The generation's position in time. A hand edit has the same as the string that was edited.
    pub order: usize,
    pub answer: Rc<Answer>,
    /// As a client spells it, with wrapped numbers.
    canonical: String,
    /// None of its coordinators is left to forward a client.
    retired: bool,
    /// Since when some of its coordinators have been at other addresses.
    pub moved_since: Option<Tick>,
}

pub struct ModelDatabase {
    pub current: usize,
    pub exists: bool,
    /// When the database's current recovery ends. Reads wait until then.
    pub recovered_at: Tick,
    /// An unfinished hand edit: the old string, and the new.
    edit: Option<[usize; 2]>,
}

pub struct Databases {
    pub generations: Vec<Generation>,
    pub all: Vec<ModelDatabase>,
    pub silent_until: Tick,
    /// etcd's members, oldest first. Empty for FoundationDB.
    members: Vec<Member>,
    rng: Rng,
}

impl Generation {
    fn list(&self, format: Format) -> Option<&str> {
        let spelling =
            self.answer.spelled_as(format).ok().filter(|_| format != Format::ClusterFile);
        spelling.map(|it| &*it.text)
    }

    pub fn lists(&self, entry: &str, format: Format) -> bool {
        self.list(format).is_some_and(|list| entries(list).any(|it| it == entry))
    }

    /// If the etcd list `text` has all of this generation's entries, the extra ones that it also
    /// has.
    pub fn surplus_in<'t>(&self, text: &'t str, format: Format) -> Option<Vec<&'t str>> {
        let list = self.list(format).filter(|_| format != Format::MemberMap)?;
        let has_all = entries(list).all(|wanted| entries(text).any(|it| it == wanted));
        has_all.then(|| entries(text).filter(|it| !self.lists(it, format)).collect())
    }

    /// Whether a copy that holds `text` holds this generation.
    pub fn is_spelled(&self, text: &str) -> bool {
        let others =
            self.answer.other_formats.iter().filter_map(|(_, spelling)| spelling.as_ref().ok());
        let [_, bare, _] = unwrapped(text);
        // A ConfigMap that is one copy as a whole reads as lines.
        let listed = if self.answer.other_formats.is_empty() {
            Cow::from(bare)
        } else {
            bare.replace('\n', ",").into()
        };
        listed == self.canonical
            || [&self.answer.string]
                .into_iter()
                .chain(others)
                .any(|spelling| *spelling.text == listed)
    }
}

impl Databases {
    pub fn new(scenario: &Scenario, rng: Rng) -> Result<Self, String> {
        let mut this = Self {
            generations: Vec::new(),
            all: Vec::new(),
            silent_until: Tick::ZERO,
            members: Vec::new(),
            rng,
        };
        let unrelated = this.invent("test", None);
        this.found(&unrelated, None)?;
        if scenario.database == Dialect::Etcd {
            for _ in 0..3 {
                this.add_member();
                this.start_member();
            }
            let answer = this.roster()?;
            this.add_database(answer);
            return Ok(this);
        }
        let first = scenario.generations.first().map(|text| text.value.clone());
        let first = first.unwrap_or_else(|| this.invent("mydb", None));
        let database = this.found(&first, None)?;
        for text in scenario.generations.iter().skip(1) {
            this.move_to(database, &text.value)?;
        }
        Ok(this)
    }

    /// Makes up a string with three coordinators. Their addresses are never really dialled.
    fn invent(&mut self, description: &str, id: Option<&str>) -> String {
        let id =
            id.map_or_else(|| (0..12).map(|_| self.rng.alphanumeric()).collect(), str::to_owned);
        let (subnet, host) = (self.generations.len() / 250, self.generations.len() % 250 + 1);
        format!(
            "{description}:{id}@10.1.{subnet}.{host}:4501,10.2.{subnet}.{host}:4501,10.3.{subnet}.{host}:4501"
        )
    }

    fn found(&mut self, text: &str, identity: Option<String>) -> Result<usize, String> {
        let identity = identity.unwrap_or_else(|| format!("{:032x}", self.rng.u128(..)));
        Ok(self.add_database(answer(text, identity)?))
    }

    fn add_database(&mut self, answer: Answer) -> usize {
        let database = self.all.len();
        let current = self.record(database, answer);
        self.all.push(ModelDatabase {
            current,
            exists: true,
            recovered_at: Tick::ZERO,
            edit: None,
        });
        database
    }

    fn record(&mut self, database: usize, answer: Answer) -> usize {
        let order = self.generations.len();
        let canonical = Format::ClusterFile
            .parse(&answer.string.text)
            .map_or_else(|_| answer.string.text.to_string(), |parsed| parsed.canonical);
        self.generations.push(Generation {
            database,
            order,
            answer: Rc::new(answer),
            canonical,
            retired: false,
            moved_since: None,
        });
        order
    }

    fn move_to(&mut self, database: usize, text: &str) -> Result<(), String> {
        let answer = answer(text, self.current(database).answer.identity.clone())?;
        self.all[database].current = self.record(database, answer);
        self.all[database].edit = None;
        Ok(())
    }

    pub fn current(&self, database: usize) -> &Generation {
        &self.generations[self.all[database].current]
    }

    /// The newest database that exists, which is the one that a step means if it names none.
    pub fn newest(&self) -> usize {
        (1..self.all.len()).rfind(|&database| self.all[database].exists).unwrap_or(1)
    }

    pub fn with_identity(&self, identity: &str) -> Option<usize> {
        (0..self.all.len()).find(|&database| self.current(database).answer.identity == identity)
    }

    /// The first generation that reads as `text`.
    pub fn find(&self, text: &str) -> Option<&Generation> {
        self.generations.iter().find(|generation| generation.is_spelled(text))
    }

    /// Whether each entry of an etcd list is a present or former member's.
    pub fn lists_only_members(&self, text: &str, format: Format) -> bool {
        entries(text).all(|entry| self.generations.iter().any(|it| it.lists(entry, format)))
    }

    /// The database that a client reaches by `way`, faults aside.
    pub fn reached_by(&self, way: &str) -> Option<usize> {
        let database = if self.members.is_empty() {
            self.find(way).filter(|generation| !generation.retired)?.database
        } else {
            let is_member = |url: &str| {
                self.members.iter().flat_map(|member| &member.client_urls).any(|known| known == url)
            };
            way.split(',').any(|url| url == FRONT_DOOR || is_member(url)).then_some(1)?
        };
        self.all[database].exists.then_some(database)
    }

    /// The text of a copy that holds `content`. `None` for a missing object.
    pub fn spell(&self, content: Content, format: Format) -> Option<Rc<str>> {
        let text = |index: usize| {
            Some(self.generations[index].answer.spelled_as(format).ok()?.text.clone())
        };
        match content {
            Content::Generation(name) => text(index_of(name)),
            Content::Commented(name) => Some([COMMENT, &text(index_of(name))?].concat().into()),
            Content::Embedded(name) => {
                Some([AROUND[0], &text(index_of(name))?, AROUND[1]].concat().into())
            }
            Content::Mangled(name) => Some([&text(index_of(name))?, ";"].concat().into()),
            Content::FrontDoor if format == Format::Endpoints => Some(FRONT_DOOR.into()),
            Content::Namesake | Content::FrontDoor => Some(match format {
                Format::ClusterFile => {
                    let description = self.generations[1].answer.description()?;
                    format!("{description}:staging@10.77.0.1:4501,10.77.0.2:4501").into()
                }
                Format::Endpoints => "http://10.77.0.1:2379,http://10.77.0.2:2379".into(),
                Format::InitialCluster => "etcd-1=http://10.77.0.1:2380".into(),
                Format::MemberMap => "7700000000000001=10.77.0.1".into(),
            }),
            Content::Foreign => text(UNRELATED),
            Content::Garbage => Some(PASSWORD.into()),
            Content::Unrelated if format == Format::MemberMap => {
                Some(format!("{PASSWORD}=10.99.0.1").into())
            }
            Content::Unrelated => Some(format!("https://{PASSWORD}.example:8443").into()),
            Content::File if format == Format::MemberMap => {
                Some(format!("password={PASSWORD},user=shop").into())
            }
            Content::File => Some(format!("[database]\npassword = {PASSWORD}\n").into()),
            Content::Empty => Some("".into()),
            Content::Missing => None,
        }
    }

    /// `text` as a timeline shows it.
    pub fn name(&self, text: Option<&str>) -> String {
        let Some(text) = text.filter(|text| !text.is_empty()) else { return "nothing".to_owned() };
        match self.generations.iter().rposition(|generation| generation.is_spelled(text)) {
            Some(UNRELATED) => "an unrelated database's string".to_owned(),
            Some(index) => GenerationName(index - 1).to_string(),
            None if text == PASSWORD => "garbage".to_owned(),
            None if text == FRONT_DOOR => Content::FrontDoor.to_string(),
            None if text.contains("10.77.0.1") => Content::Namesake.to_string(),
            None => "an unrelated value".to_owned(),
        }
    }

    pub fn change_coordinators(&mut self, database: usize) -> Result<(), String> {
        let old = self.current(database).answer.clone();
        let text = self.invent(old.description().unwrap_or_default(), None);
        self.move_to(database, &text)
    }

    pub fn retire_coordinators(&mut self) {
        for (index, generation) in self.generations.iter_mut().enumerate() {
            let database = &self.all[generation.database];
            generation.retired |= index != database.current
                && database.edit.is_none_or(|both| !both.contains(&index));
        }
    }

    /// Another database under the same name. A clone of the disks has the same ID too.
    pub fn restore(&mut self, is_clone: bool) -> Result<(), String> {
        let old = self.current(self.newest()).answer.clone();
        let text = self.invent(old.description().unwrap_or_default(), None);
        self.found(&text, is_clone.then(|| old.identity.clone())).map(drop)
    }

    /// The coordinators get new addresses. Until the edit is finished, either string may be the answer.
    pub fn edit_addresses(&mut self, now: Tick) -> Result<(), String> {
        let database = self.newest();
        let old = self.all[database].current;
        let before = self.generations[old].answer.clone();
        let text = self.invent(before.description().unwrap_or_default(), Some(&before.generation));
        let new = self.record(database, answer(&text, before.identity.clone())?);
        self.generations[new].order = self.generations[old].order;
        self.generations[old].moved_since.get_or_insert(now);
        self.all[database].edit = Some([old, new]);
        Ok(())
    }

    pub fn flip_answer(&mut self) {
        for database in &mut self.all {
            if let Some([old, new]) = database.edit {
                database.current = if database.current == old { new } else { old };
            }
        }
    }

    pub fn finish_edit(&mut self) {
        for database in &mut self.all {
            database.current = database.edit.take().map_or(database.current, |[_, new]| new);
        }
        self.retire_coordinators();
    }

    pub fn add_member(&mut self) {
        let number = self.members.last().map_or(1, |last| (last.id & 0xffff) + 1);
        let id = (self.rng.u64(..) | 1 << 63) & !0xffff | number;
        let peer_urls = vec![format!("http://10.0.{}.{}:2380", number / 250, number % 250)];
        self.members.push(Member { id, peer_urls, ..Member::default() });
    }

    pub fn start_member(&mut self) {
        if let Some(member) = self.members.iter_mut().find(|member| !member.has_started()) {
            member.name = format!("etcd-{}", member.id & 0xffff);
            member.client_urls =
                member.peer_urls.iter().map(|url| url.replace(":2380", ":2379")).collect();
        }
    }

    /// As etcd does, this refuses to remove the last member that runs.
    pub fn remove_member(&mut self) {
        if self.members.iter().filter(|member| member.has_started()).count() > 1 {
            self.members.remove(0);
        }
    }

    /// Records the current etcd members as the next generation.
    pub fn commit_members(&mut self) -> Result<(), String> {
        self.all[1].current = self.record(1, self.roster()?);
        Ok(())
    }

    fn roster(&self) -> Result<Answer, String> {
        Roster::new(0xe7cd, self.members.clone()).answer(Publishing::default())
    }
}

fn answer(text: &str, identity: String) -> Result<Answer, String> {
    Answer::from_foundationdb(text, Some(identity)).map_err(|error| error.to_string())
}
