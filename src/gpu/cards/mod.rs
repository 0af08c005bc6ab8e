//! Which card each local rank gets.

mod card;
mod schedulers;
#[cfg(test)]
mod tests;
mod wishes;

pub(crate) use self::card::Card;
pub(super) use self::wishes::Wishes;
use self::{
    card::PciAddress,
    schedulers::{Allotment, allotment},
    wishes::entries,
};
use crate::{Error, Result};

const INSTALL_HINT: &str = if cfg!(target_vendor = "apple") {
    "Metal found no GPU; a virtual machine needs GPU support switched on"
} else if cfg!(windows) {
    "install your GPU's driver, or a version of Windows that has DX12 and WARP"
} else {
    "install your GPU's Vulkan driver, or lavapipe to run on the CPU \
     (Debian and Ubuntu: apt-get install mesa-vulkan-drivers libvulkan1)"
};

/// Both lists hold positions in wgpu's list of adapters.
pub(crate) struct Cards {
    /// Each card once, in the order of the indices in a device list.
    #[cfg_attr(
        not(any(test, feature = "internals")),
        expect(dead_code, reason = "only the command lists them")
    )]
    pub all: Vec<usize>,
    /// Local rank r gets the r-th, wrapping round.
    pub turns: Vec<usize>,
}

/// A machine's adapters, and those of them that a program's wishes allow.
struct Machine<'a> {
    adapters: &'a [Card],
    /// The part of a name that is asked for. It may be empty.
    name: String,
    /// As in [`Cards`].
    all: Vec<usize>,
}

impl Cards {
    /// One GPU shows up once for each backend and each driver file, and counts once.
    pub(super) fn new(adapters: &[Card], wishes: &Wishes<'_>) -> Result<Self> {
        let name = wishes.name.map(String::from).or_else(|| wishes.variable("WGPU_ADAPTER_NAME"));
        let mut machine = Machine { adapters, name: name.unwrap_or_default(), all: Vec::new() };
        let (named, unnamed): (Vec<_>, Vec<_>) = (0..adapters.len()).partition(|&at| machine.is_named(at));
        let Some(best) = named.iter().map(|&at| &adapters[at]).min_by_key(|card| card.tier()) else {
            return Err(no_adapter(adapters, &machine.name, wishes));
        };
        for at in
            named.into_iter().chain(unnamed).filter(|&at| adapters[at].info.backend == best.info.backend)
        {
            if !machine.all.iter().any(|&other| adapters[at].is_same(&adapters[other])) {
                machine.all.push(at);
            }
        }
        // The system's order stays, since its first is the GPU that the user prefers.
        let is_best = |&at: &usize| machine.is_named(at) && adapters[at].tier() == best.tier();
        let best_cards = machine.all.iter().copied().filter(is_best).collect();
        machine.all.sort_by_key(|&at| (adapters[at].tier(), adapters[at].address, at));

        let from_variable = || Some(("RINGFOLD_DEVICES", wishes.variable("RINGFOLD_DEVICES")?));
        let turns = match wishes
            .devices
            .map(|list| ("the device list", list.to_owned()))
            .or_else(from_variable)
        {
            Some((source, list)) => {
                machine.listed(&list).map_err(|problem| format!("{source} is {list:?}, but {problem}"))
            }
            None if best.is_software() && !machine.name.trim().is_empty() => Ok(best_cards),
            None => machine.allotted(wishes).map(|cards| cards.unwrap_or(best_cards)).map_err(|problem| {
                format!("{problem}; to choose for yourself, set RINGFOLD_DEVICES to indices or PCI addresses")
            }),
        };
        match turns {
            Ok(turns) => Ok(Self { all: machine.all, turns }),
            Err(problem) => Err(Error::NoAdapter { reason: format!("{problem}; the cards are {machine}") }),
        }
    }
}

impl Machine<'_> {
    fn is_named(&self, at: usize) -> bool {
        self.adapters[at].info.name.to_lowercase().contains(&self.name.trim().to_lowercase())
    }

    /// The cards of one of ringfold's own lists.
    fn listed(&self, list: &str) -> Result<Vec<usize>, String> {
        let find = |entry: &str| match self.find(entry) {
            Some(at) if self.is_named(at) => Ok(at),
            Some(at) => Err(format!(
                "{entry} is {}, whose name does not contain {:?}",
                self.adapters[at].info.name, self.name
            )),
            None => Err(format!("{entry:?} is neither the index nor the PCI address of a card")),
        };
        let cards = entries(list).map(find).collect::<Result<Vec<_>, _>>()?;
        if cards.is_empty() { Err("that is no card".into()) } else { Ok(cards) }
    }

    fn find(&self, entry: &str) -> Option<usize> {
        if let Ok(index) = entry.parse::<usize>() {
            return self.all.get(index).copied();
        }
        let wanted = PciAddress::parse(entry)?;
        self.all.iter().copied().find(|&at| self.adapters[at].address == Some(wanted))
    }

    /// The cards that a scheduler has given the job, if one has spoken. A job with none gets a software driver.
    fn allotted(&self, wishes: &Wishes<'_>) -> Result<Option<Vec<usize>>, String> {
        let gpus: Vec<_> =
            self.all.iter().map(|&at| &self.adapters[at]).filter(|card| !card.is_software()).collect();
        let Allotment::Listed(list, cards) = allotment(&gpus, wishes)? else { return Ok(None) };
        let named = || (0..self.adapters.len()).filter(|&at| self.is_named(at));
        if cards.is_empty() {
            let software = named().find(|&at| self.adapters[at].is_software());
            return software.map(|at| Some(vec![at])).ok_or_else(|| {
                format!(
                    "{list}, which leaves this job no GPU, and there is no software driver, such as lavapipe, to use"
                )
            });
        }
        let place = |&card: &&Card| named().find(|&at| std::ptr::eq(&self.adapters[at], card));
        let places: Vec<_> = cards.iter().filter_map(place).collect();
        if places.is_empty() {
            return Err(format!("{list}, but the name of none of those cards contains {:?}", self.name));
        }
        Ok(Some(places))
    }
}

/// Each card with its index.
impl std::fmt::Display for Machine<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.all.iter().map(|&at| &self.adapters[at]).enumerate().try_for_each(|(index, card)| {
            write!(f, "{}{index}: {}", if index == 0 { "" } else { "; " }, card.info.name)?;
            card.address.map_or(Ok(()), |address| write!(f, " at {address}"))?;
            let uuid = card.uuid.filter(|_| card.info.vendor == schedulers::NVIDIA);
            uuid.map_or(Ok(()), |uuid| write!(f, " (GPU-{:08x})", uuid >> 96))
        })
    }
}

fn no_adapter(adapters: &[Card], name: &str, wishes: &Wishes<'_>) -> Error {
    let names: Vec<_> = adapters.iter().map(|card| &card.info.name).collect();
    let reason = match (names.is_empty(), (wishes.variable)("WGPU_BACKEND")) {
        (true, Some(backend)) => format!("WGPU_BACKEND is {backend:?}; unset it, or {INSTALL_HINT}"),
        (true, None) => INSTALL_HINT.to_owned(),
        (false, _) => format!("no adapter's name contains {name:?}; there are {names:?}"),
    };
    Error::NoAdapter { reason }
}
