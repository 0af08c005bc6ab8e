//! Which card each local rank gets.

use wgpu::{AdapterInfo, Backend, DeviceType};

use crate::{Error, Result};

const INSTALL_HINT: &str = if cfg!(target_vendor = "apple") {
    "Metal found no GPU; a virtual machine needs GPU support switched on"
} else if cfg!(windows) {
    "install your GPU's driver, or a version of Windows that has DX12 and WARP"
} else {
    "install your GPU's Vulkan driver, or lavapipe to run on the CPU \
     (Debian and Ubuntu: apt-get install mesa-vulkan-drivers libvulkan1)"
};

const NVIDIA: u32 = 0x10de;
const AMD: u32 = 0x1002;

/// The variables in which schedulers list a job's GPUs. Each vendor's own come first.
const SCHEDULERS: [(Option<u32>, &str); 7] = [
    (Some(NVIDIA), "CUDA_VISIBLE_DEVICES"),
    (Some(AMD), "ROCR_VISIBLE_DEVICES"),
    (Some(AMD), "HIP_VISIBLE_DEVICES"),
    (None, "SLURM_STEP_GPUS"),
    (None, "SLURM_JOB_GPUS"),
    (None, "ZE_AFFINITY_MASK"),
    (None, "CUDA_VISIBLE_DEVICES"),
];

/// What the program asks for, and a way to look variables up.
pub(super) struct Wishes<'a> {
    pub name: Option<&'a str>,
    pub devices: Option<&'a str>,
    pub variable: &'a dyn Fn(&str) -> Option<String>,
}

impl Wishes<'_> {
    fn variable(&self, name: &str) -> Option<String> {
        (self.variable)(name).filter(|value| !value.trim().is_empty())
    }
}

/// Both lists hold positions in wgpu's list of adapters.
pub(crate) struct Cards {
    /// Each card once, in the order of the indices in a device list.
    pub all: Vec<usize>,
    /// Local rank r gets the r-th, wrapping round.
    pub turns: Vec<usize>,
    /// Why the ranks may get cards that are not the job's.
    pub warning: Option<String>,
}

fn tier(adapter: &AdapterInfo) -> u8 {
    match adapter.device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::Cpu => 2,
        _ => 1,
    }
}

/// On DX12, wgpu gives every card of one model the same address.
pub(crate) fn pci_address(adapter: &AdapterInfo) -> Option<&str> {
    Some(&*adapter.device_pci_bus_id)
        .filter(|address| !address.is_empty() && adapter.backend == Backend::Vulkan)
}

fn is_same_card(a: &AdapterInfo, b: &AdapterInfo) -> bool {
    pci_address(a)
        .map_or(a.device_type == DeviceType::Cpu && a == b, |address| pci_address(b) == Some(address))
}

impl Cards {
    /// One GPU shows up once for each backend and each driver file, and counts once.
    pub(super) fn new(adapters: &[AdapterInfo], wishes: &Wishes<'_>) -> Result<Self> {
        let name = wishes
            .name
            .map(String::from)
            .or_else(|| wishes.variable("WGPU_ADAPTER_NAME"))
            .unwrap_or_default();
        let is_named = |&at: &usize| adapters[at].name.to_lowercase().contains(&name.trim().to_lowercase());
        let (named, unnamed): (Vec<_>, Vec<_>) = (0..adapters.len()).partition(is_named);
        let Some(best) = named.iter().map(|&at| &adapters[at]).min_by_key(|adapter| tier(adapter)) else {
            return Err(no_adapter(adapters, &name, wishes));
        };
        let mut all = Vec::new();
        for at in named.into_iter().chain(unnamed).filter(|&at| adapters[at].backend == best.backend) {
            if !all.iter().any(|&other| is_same_card(&adapters[at], &adapters[other])) {
                all.push(at);
            }
        }
        // The system's order stays, since its first is the GPU that the user prefers.
        let turns =
            all.iter().copied().filter(|at| is_named(at) && tier(&adapters[*at]) == tier(best)).collect();
        all.sort_by_key(|&at| (tier(&adapters[at]), pci_address(&adapters[at]), at));
        let mut cards = Self { all, turns, warning: None };

        let from_variable = || Some(("RINGFOLD_DEVICES", wishes.variable("RINGFOLD_DEVICES")?));
        let given = wishes.devices.map(|list| ("the device list", list.to_owned())).or_else(from_variable);
        let Some((source, list)) = given else { return Ok(cards.follow_scheduler(adapters, wishes)) };
        let find = |entry: &str| match cards.find(adapters, entry) {
            Some(at) if is_named(&at) => Ok(at),
            Some(at) => {
                Err(format!("{entry} is {}, whose name does not contain {name:?}", adapters[at].name))
            }
            None => Err(format!("{entry:?} is neither the index nor the PCI address of a card")),
        };
        let turns = entries(&list).map(find).collect::<Result<Vec<_>, _>>();
        cards.turns = turns
            .and_then(|turns| if turns.is_empty() { Err("that is no card".into()) } else { Ok(turns) })
            .map_err(|problem| Error::NoAdapter {
                reason: format!(
                    "{source} is {list:?}, but {problem}; the cards are {}",
                    cards.list(adapters)
                ),
            })?;
        Ok(cards)
    }

    fn find(&self, adapters: &[AdapterInfo], entry: &str) -> Option<usize> {
        if let Ok(index) = entry.parse::<usize>() {
            return self.all.get(index).copied();
        }
        let wanted = parse_pci(entry)?;
        self.all.iter().copied().find(|&at| pci_address(&adapters[at]).and_then(parse_pci) == Some(wanted))
    }

    fn list(&self, adapters: &[AdapterInfo]) -> String {
        let line = |(index, &at): (usize, &usize)| {
            let address =
                pci_address(&adapters[at]).map(|address| format!(" at {address}")).unwrap_or_default();
            format!("{index}: {}{address}", adapters[at].name)
        };
        self.all.iter().enumerate().map(line).collect::<Vec<_>>().join("; ")
    }

    /// Vulkan knows nothing of a scheduler's list, and shows every card that the process may open.
    fn follow_scheduler(mut self, adapters: &[AdapterInfo], wishes: &Wishes<'_>) -> Self {
        let first = &adapters[self.turns[0]];
        let applicable =
            SCHEDULERS.iter().filter(|(vendor, _)| vendor.is_none_or(|vendor| vendor == first.vendor));
        let set =
            applicable.filter_map(|&(vendor, name)| Some((vendor, name, wishes.variable(name)?))).next();
        let Some((vendor, variable, list)) = set.filter(|_| first.device_type != DeviceType::Cpu) else {
            return self;
        };

        let own: Vec<_> =
            self.all.iter().copied().filter(|&at| Some(adapters[at].vendor) == vendor).collect();
        // CUDA counts from the fastest card unless told otherwise, and by address among equals.
        let by_address =
            wishes.variable("CUDA_DEVICE_ORDER").is_some_and(|order| order.trim() == "PCI_BUS_ID");
        let is_in_order = |&at: &usize| {
            pci_address(&adapters[at]).is_some() && (by_address || adapters[at].device == first.device)
        };
        let card =
            |entry: &str| own.get(entry.parse::<usize>().ok()?).copied().filter(|at| self.turns.contains(at));
        let mapped = entries(&list).map(card).collect::<Option<Vec<_>>>().filter(|turns| !turns.is_empty());
        match mapped {
            Some(turns) if vendor == Some(NVIDIA) && own.iter().all(is_in_order) => self.turns = turns,
            // The scheduler has hidden all other cards.
            _ if entries(&list).count() == self.turns.len() && !list.contains("-1") => {}
            _ => {
                self.warning = Some(format!(
                    "{variable} is {list:?}, which cannot be matched to this machine's cards with certainty, so ranks \
                     may use cards that are not this job's; set RINGFOLD_DEVICES to the job's own, by index or PCI \
                     address, out of {}",
                    self.list(adapters)
                ));
            }
        }
        self
    }
}

fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.split(|letter: char| letter == ',' || letter.is_whitespace()).filter(|entry| !entry.is_empty())
}

/// `[domain:]bus:device.function` in hexadecimal, as `lspci` and `nvidia-smi` print it.
fn parse_pci(text: &str) -> Option<[u32; 4]> {
    let (place, function) = text.split_once('.')?;
    let numbers = place.split(':').chain([function]).map(|number| u32::from_str_radix(number, 16).ok());
    match numbers.collect::<Option<Vec<_>>>()?[..] {
        [bus, device, function] => Some([0, bus, device, function]),
        ref all => all.try_into().ok(),
    }
}

fn no_adapter(adapters: &[AdapterInfo], name: &str, wishes: &Wishes<'_>) -> Error {
    let names: Vec<_> = adapters.iter().map(|adapter| &adapter.name).collect();
    let reason = match (names.is_empty(), (wishes.variable)("WGPU_BACKEND")) {
        (true, Some(backend)) => format!("WGPU_BACKEND is {backend:?}; unset it, or {INSTALL_HINT}"),
        (true, None) => INSTALL_HINT.to_owned(),
        (false, _) => format!("no adapter's name contains {name:?}; there are {names:?}"),
    };
    Error::NoAdapter { reason }
}

#[cfg(test)]
mod tests {
    use Backend::{Dx12, Vulkan};
    use DeviceType::{Cpu, DiscreteGpu, IntegratedGpu};

    use super::*;

    fn adapter(name: &str, kind: DeviceType, backend: Backend, bus: u8) -> AdapterInfo {
        let device_pci_bus_id = if bus == 0 { String::new() } else { format!("0000:{bus:02x}:00.0") };
        let (vendor, device) = (if kind == DiscreteGpu { NVIDIA } else { 1 }, name.len() as u32);
        AdapterInfo {
            name: name.into(),
            vendor,
            device,
            device_pci_bus_id,
            ..AdapterInfo::new(kind, backend)
        }
    }

    /// By address, the cards are at positions 3, 2 and 4.
    fn machine() -> Vec<AdapterInfo> {
        let card = |backend, bus| adapter("Card", DiscreteGpu, backend, bus);
        let (software, integrated) =
            (adapter("llvmpipe", Cpu, Vulkan, 0), adapter("Iris", IntegratedGpu, Vulkan, 1));
        let other_driver = adapter("Card (other driver)", DiscreteGpu, Vulkan, 0x2b);
        vec![
            software.clone(),
            integrated,
            card(Vulkan, 0x2b),
            card(Vulkan, 3),
            card(Vulkan, 0x80),
            other_driver,
            software,
            card(Dx12, 3),
        ]
    }

    fn cards(adapters: &[AdapterInfo], variables: &str) -> Result<Cards> {
        let pairs = || variables.split(';').filter_map(|pair| pair.split_once('='));
        let variable = |name: &str| pairs().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned());
        Cards::new(adapters, &Wishes { name: None, devices: None, variable: &variable })
    }

    #[test]
    fn each_card_of_one_backend_counts_once() {
        let Cards { all, turns, .. } = cards(&machine(), "").unwrap();
        assert_eq!((all, turns), (vec![3, 2, 4, 1, 0], vec![2, 3, 4]));
        let twins = [adapter("Card", DiscreteGpu, Dx12, 3), adapter("Card", DiscreteGpu, Dx12, 3)];
        assert_eq!(cards(&twins, "").unwrap().turns, [0, 1]);
    }

    #[test]
    fn software_is_chosen_by_name_or_as_the_last_resort() {
        assert_eq!(cards(&machine(), "WGPU_ADAPTER_NAME= LLVMpipe ").unwrap().turns, [0]);
        assert_eq!(cards(&machine()[..2], "").unwrap().turns, [1]);
        assert_eq!(cards(&machine()[..1], "").unwrap().turns, [0]);
        assert_eq!(cards(&machine(), "WGPU_ADAPTER_NAME=other").unwrap().turns, [5]);
    }

    #[test]
    fn a_list_takes_indices_and_addresses() {
        for list in ["2,1", " 2 , 01,", "80:00.0 00000000:2B:00.0", "0000:80:00.0,1"] {
            let variables = format!("RINGFOLD_DEVICES={list};CUDA_VISIBLE_DEVICES=0");
            assert_eq!(cards(&machine(), &variables).unwrap().turns, [4, 2], "{list}");
        }
    }

    #[test]
    fn a_schedulers_list_is_followed_only_where_that_is_certain() {
        let mut mixed = machine();
        mixed[4].device += 1;
        for (adapters, variables, turns, warns) in [
            (machine(), "CUDA_VISIBLE_DEVICES=2,0", vec![4, 3], false),
            (machine(), "CUDA_VISIBLE_DEVICES=4,5,6", vec![2, 3, 4], false),
            (machine(), "CUDA_VISIBLE_DEVICES=;ROCR_VISIBLE_DEVICES=1", vec![2, 3, 4], false),
            (machine(), "CUDA_VISIBLE_DEVICES=2,3", vec![2, 3, 4], true),
            (machine(), "CUDA_VISIBLE_DEVICES=GPU-8932f937", vec![2, 3, 4], true),
            (machine(), "SLURM_STEP_GPUS=1", vec![2, 3, 4], true),
            (mixed.clone(), "CUDA_VISIBLE_DEVICES=1", vec![2, 3, 4], true),
            (mixed, "CUDA_VISIBLE_DEVICES=1;CUDA_DEVICE_ORDER=PCI_BUS_ID", vec![2], false),
            (machine()[..1].to_vec(), "CUDA_VISIBLE_DEVICES=2,3", vec![0], false),
        ] {
            let cards = cards(&adapters, variables).unwrap();
            assert_eq!((cards.turns, cards.warning.is_some()), (turns, warns), "{variables}");
        }
    }

    #[test]
    fn errors_say_what_to_do() {
        let error = |adapters: &[_], variables| cards(adapters, variables).err().unwrap().to_string();
        assert!(error(&[], "").contains(INSTALL_HINT));
        assert!(error(&machine(), "WGPU_ADAPTER_NAME=radeon").contains("Iris"));
        for variables in [
            "RINGFOLD_DEVICES=5",
            "RINGFOLD_DEVICES=,",
            "RINGFOLD_DEVICES=04:00.0",
            "RINGFOLD_DEVICES=0;WGPU_ADAPTER_NAME=iris",
        ] {
            assert!(error(&machine(), variables).contains("1: Card at 0000:2b:00.0"), "{variables}");
        }
    }
}
