//! The variables in which schedulers and users list a job's GPUs.
//!
//! Vulkan and DX12 know none of them, and show every card that the process may open. So ringfold follows a list
//! itself, where it is certain which cards the list means.

use std::collections::BTreeSet;

use wgpu::{Backend, DeviceType};

use super::{
    card::Card,
    wishes::{Wishes, entries},
};

pub(super) const NVIDIA: u32 = 0x10de;
pub(super) const AMD: u32 = 0x1002;
pub(super) const INTEL: u32 = 0x8086;

const CUDA: &str = "CUDA_VISIBLE_DEVICES";
const ROCR: &str = "ROCR_VISIBLE_DEVICES";
const HIP: &str = "HIP_VISIBLE_DEVICES";
const LEVEL_ZERO: &str = "ZE_AFFINITY_MASK";

/// A step's cards are some of its job's.
const SLURM: [&str; 2] = ["SLURM_STEP_GPUS", "SLURM_JOB_GPUS"];

/// What a job was given.
pub(super) enum Allotment<'a> {
    /// No variable speaks of this machine's cards.
    Open,
    /// The variable leaves these cards, which may be none.
    Listed(List, Vec<&'a Card>),
}

#[derive(Clone)]
pub(super) struct List {
    variable: &'static str,
    text: String,
}

impl std::fmt::Display for List {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} is {:?}", self.variable, self.text)
    }
}

impl List {
    fn read(variable: &'static str, wishes: &Wishes<'_>) -> Option<Self> {
        // Level Zero takes an empty mask for none at all, and Slurm leaves its lists empty for no reason.
        let text = match variable {
            CUDA | ROCR | HIP => (wishes.variable)(variable),
            _ => wishes.variable(variable),
        };
        text.map(|text| Self { variable, text })
    }

    /// As in CUDA, a negative index ends the list. Slurm writes `NoDevFiles` for a job with no GPU.
    fn entries(&self) -> impl Iterator<Item = &str> {
        entries(&self.text).take_while(|&entry| !entry.starts_with('-') && entry != "NoDevFiles")
    }

    fn is_empty(&self) -> bool {
        self.entries().next().is_none()
    }

    /// The listed ones of `cards`, which are in the order of their addresses. `is_numbered` says that the list's
    /// indices count in that order too.
    fn choose<'a>(&self, cards: &[&'a Card], is_numbered: bool) -> Result<Vec<&'a Card>, String> {
        let find = |entry: &str| match entry.parse::<usize>() {
            Ok(index) => cards.get(index).copied().ok_or_else(|| {
                format!("{self}, but its index {index} is not among the {} such cards here", cards.len())
            }),
            Err(_) => by_uuid(cards, entry).ok_or_else(|| {
                format!("{self}, but {entry:?} is not the index or the UUID of one card here")
            }),
        };
        let chosen = self.entries().map(find).collect::<Result<Vec<_>, _>>()?;
        let has_indices = self.entries().any(|entry| entry.parse::<usize>().is_ok());
        let has_all = cards.iter().all(|&card| chosen.iter().any(|&other| std::ptr::eq(card, other)));
        if has_indices && !is_numbered && !has_all {
            return Err(self.uncertain());
        }
        Ok(chosen)
    }

    fn uncertain(&self) -> String {
        format!("{self}, but it is not certain which of the cards those numbers mean")
    }
}

/// CUDA takes any start of a UUID that only one card has.
fn by_uuid<'a>(cards: &[&'a Card], entry: &str) -> Option<&'a Card> {
    let digits = entry.to_lowercase().strip_prefix("gpu-")?.replace('-', "");
    let mut found = cards.iter().filter(|card| {
        card.info.vendor == NVIDIA
            && card.uuid.is_some_and(|uuid| format!("{uuid:032x}").starts_with(&digits))
    });
    found.next().copied().filter(|_| !digits.is_empty() && found.next().is_none())
}

/// CUDA counts from the fastest card unless it is told otherwise, and by address among equals.
fn cuda_counts_by_address(cards: &[&Card], wishes: &Wishes<'_>) -> bool {
    let is_told = wishes.variable("CUDA_DEVICE_ORDER").is_some_and(|order| order.trim() == "PCI_BUS_ID");
    cards.iter().all(|card| card.address.is_some() && (is_told || card.info.device == cards[0].info.device))
}

/// The lists that choose among a vendor's cards, each from what the one before has left.
fn lists_for(vendor: u32, gpus: &[&Card], wishes: &Wishes<'_>) -> Vec<List> {
    let read = |variable| List::read(variable, wishes);
    let has_discrete = |vendor| {
        gpus.iter().any(|card| card.info.vendor == vendor && card.info.device_type == DeviceType::DiscreteGpu)
    };
    match vendor {
        NVIDIA => Vec::from_iter(read(CUDA)),
        // HIP follows CUDA's variable too, if it lacks its own.
        AMD if has_discrete(AMD) && !gpus.iter().any(|card| card.info.vendor == NVIDIA) => {
            read(ROCR).into_iter().chain(read(HIP).or_else(|| read(CUDA))).collect()
        }
        AMD => read(ROCR).into_iter().chain(read(HIP)).collect(),
        INTEL => Vec::from_iter(read(LEVEL_ZERO)),
        _ => Vec::new(),
    }
}

/// The cards of `tier` that their vendors' lists leave.
fn listed_in_tier<'a>(tier: u8, gpus: &[&'a Card], wishes: &Wishes<'_>) -> Result<Vec<&'a Card>, String> {
    let mut listed = Vec::new();
    for vendor in [NVIDIA, AMD, INTEL] {
        let mut cards: Vec<_> = gpus.iter().copied().filter(|card| card.info.vendor == vendor).collect();
        let lists = lists_for(vendor, gpus, wishes);
        if lists.is_empty() || cards.iter().all(|card| card.tier() != tier) {
            continue;
        }
        cards.sort_by_key(|card| card.address);
        let is_numbered = vendor == NVIDIA && cuda_counts_by_address(&cards, wishes);
        listed.extend(lists.iter().try_fold(cards, |cards, list| list.choose(&cards, is_numbered))?);
    }
    Ok(listed)
}

/// Slurm numbers all of a machine's cards, in an order of its own. So its list can be followed only if it has as
/// many as are visible: then it has them all, or Slurm has hidden the others.
fn follow_slurm<'a>(list: List, gpus: &[&'a Card]) -> Result<Allotment<'a>, String> {
    let discrete: Vec<_> = gpus.iter().copied().filter(|card| card.tier() == 0).collect();
    let numbers = |entry: &str| {
        let (first, last) = entry.split_once('-').unwrap_or((entry, entry));
        Some(first.parse::<u8>().ok()?..=last.parse().ok()?)
    };
    let ranges: Option<Vec<_>> = list.entries().map(numbers).collect();
    match ranges.map(|ranges| ranges.into_iter().flatten().collect::<BTreeSet<_>>().len()) {
        Some(0) if list.is_empty() => Ok(Allotment::Listed(list, Vec::new())),
        _ if discrete.is_empty() => Err(no_such_card(&list)),
        Some(count) if count == discrete.len() => Ok(Allotment::Listed(list, discrete)),
        _ => Err(list.uncertain()),
    }
}

fn no_such_card(list: &List) -> String {
    let container = match list.variable {
        ROCR | HIP | LEVEL_ZERO => "",
        _ => {
            " (in a container, NVIDIA's needs the packages libxext6 and libegl1, and `graphics` in NVIDIA_DRIVER_CAPABILITIES)"
        }
    };
    format!(
        "{list}, but no driver shows such a card: install its Vulkan driver{container}, or to run on the CPU, set {} to -1",
        list.variable
    )
}

/// `gpus` has each of the machine's GPUs once. An error says why a list cannot be followed.
pub(super) fn allotment<'a>(gpus: &[&'a Card], wishes: &Wishes<'_>) -> Result<Allotment<'a>, String> {
    // None of the variables is about a Mac's GPU, and a Mac has no driver that could be missing.
    if gpus.iter().any(|card| card.info.backend == Backend::Metal) {
        return Ok(Allotment::Open);
    }
    let read = |variable| List::read(variable, wishes);
    let mut lists: Vec<_> = [CUDA, ROCR, HIP, LEVEL_ZERO].into_iter().filter_map(read).collect();
    // Each of AMD's lists narrows the one before, so one that is empty leaves nothing of the other.
    let for_amd = lists_for(AMD, gpus, wishes);
    if for_amd.iter().any(List::is_empty) {
        lists.retain(|list| list.is_empty() || for_amd.iter().all(|other| other.variable != list.variable));
    }
    let Some(list) = lists.iter().find(|list| !list.is_empty()).or(lists.first()).cloned() else {
        return SLURM.into_iter().find_map(read).map_or(Ok(Allotment::Open), |list| follow_slurm(list, gpus));
    };
    if list.is_empty() {
        // An empty list hides its own vendor's cards. CUDA's is the usual way to ask for no GPU at all.
        let best = gpus.iter().map(|card| card.tier()).min();
        let is_left = |card: &&Card| {
            list.variable != CUDA
                && Some(card.tier()) == best
                && lists_for(card.info.vendor, gpus, wishes).is_empty()
        };
        let left: Vec<_> = gpus.iter().copied().filter(is_left).collect();
        return match SLURM.into_iter().find_map(read) {
            Some(slurm) if !left.is_empty() => follow_slurm(slurm, &left),
            _ => Ok(Allotment::Listed(list, left)),
        };
    }
    let mut cards = listed_in_tier(0, gpus, wishes)?;
    if cards.is_empty() {
        // Slurm sets every vendor's variable, so an integrated GPU may seem listed in place of a missing card.
        cards = listed_in_tier(1, gpus, wishes)?;
        cards.retain(|card| list.variable != CUDA || card.info.vendor == NVIDIA);
    }
    if cards.is_empty() { Err(no_such_card(&list)) } else { Ok(Allotment::Listed(list, cards)) }
}
