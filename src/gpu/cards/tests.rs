use wgpu::{
    AdapterInfo,
    Backend::{self, Dx12, Metal, Vulkan},
    DeviceType::{self, Cpu, DiscreteGpu, IntegratedGpu},
};

use super::{
    schedulers::{AMD, INTEL, NVIDIA},
    *,
};

/// A card's UUID starts with `aa` and its bus.
fn adapter(name: &str, vendor: u32, kind: DeviceType, backend: Backend, bus: u8) -> Card {
    let on_vulkan = backend == Vulkan && kind != Cpu;
    Card {
        info: AdapterInfo {
            name: name.into(),
            vendor,
            device: name.len() as u32,
            ..AdapterInfo::new(kind, backend)
        },
        address: on_vulkan.then_some(PciAddress([0, bus.into(), 0, 0])),
        uuid: on_vulkan.then_some((0xaa00 + u128::from(bus)) << 112 | 0x1234),
    }
}

fn software() -> Card {
    adapter("llvmpipe", 0x10005, Cpu, Vulkan, 0)
}

fn iris() -> Card {
    adapter("Iris", INTEL, IntegratedGpu, Vulkan, 1)
}

/// By address, the cards are at positions 3, 2 and 4.
fn machine() -> Vec<Card> {
    let card = |backend, bus| adapter("Card", NVIDIA, DiscreteGpu, backend, bus);
    let other_driver = adapter("Card (other driver)", NVIDIA, DiscreteGpu, Vulkan, 0x2b);
    let [first, second, third] = [0x2b, 3, 0x80].map(|bus| card(Vulkan, bus));
    vec![software(), iris(), first, second, third, other_driver, software(), card(Dx12, 3)]
}

/// A software driver, an integrated GPU, and then `count` cards.
fn cards_of(vendor: u32, count: u8) -> Vec<Card> {
    let cards = (0..count).map(|index| adapter("Card", vendor, DiscreteGpu, Vulkan, 2 + index));
    [software(), iris()].into_iter().chain(cards).collect()
}

fn cards(adapters: &[Card], variables: &str) -> Result<Cards> {
    let pairs = || variables.split(';').filter_map(|pair| pair.split_once('='));
    let variable = |name: &str| pairs().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned());
    Cards::new(adapters, &Wishes { name: None, devices: None, variable: &variable })
}

fn error(adapters: &[Card], variables: &str) -> String {
    cards(adapters, variables).map(|cards| cards.turns).expect_err(variables).to_string()
}

#[test]
fn each_card_of_one_backend_counts_once() {
    let Cards { all, turns } = cards(&machine(), "").unwrap();
    assert_eq!((all, turns), (vec![3, 2, 4, 1, 0], vec![2, 3, 4]));
    let twins = [3, 3].map(|bus| adapter("Card", NVIDIA, DiscreteGpu, Dx12, bus));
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

fn mixed_models() -> Vec<Card> {
    let mut mixed = machine();
    mixed[4].info.device += 1;
    mixed
}

const ALL_OF_SLURMS: &str =
    "CUDA_VISIBLE_DEVICES=0;ROCR_VISIBLE_DEVICES=0;ZE_AFFINITY_MASK=0;SLURM_JOB_GPUS=3";

#[test]
fn a_schedulers_list_is_followed_where_that_is_certain() {
    let both_vendors = [cards_of(NVIDIA, 1), vec![adapter("Radeon", AMD, DiscreteGpu, Vulkan, 9)]].concat();
    let windows =
        vec![adapter("Card", NVIDIA, DiscreteGpu, Vulkan, 3), adapter("WARP", 0x1414, Cpu, Dx12, 0)];
    for (adapters, variables, turns) in [
        (machine(), "CUDA_VISIBLE_DEVICES=2,0", vec![4, 3]),
        (machine(), "CUDA_VISIBLE_DEVICES= 2 , 0,-1,1", vec![4, 3]),
        (machine(), "CUDA_VISIBLE_DEVICES=1;SLURM_STEP_GPUS=5", vec![2]),
        (mixed_models(), "CUDA_VISIBLE_DEVICES=1;CUDA_DEVICE_ORDER=PCI_BUS_ID", vec![2]),
        (mixed_models(), "CUDA_VISIBLE_DEVICES=0,1,2", vec![3, 2, 4]),
        (
            mixed_models(),
            "CUDA_VISIBLE_DEVICES=GPU-aa800000-0000-0000-0000-000000001234,gpu-AA03",
            vec![4, 3],
        ),
        (cards_of(AMD, 2), "ROCR_VISIBLE_DEVICES=0,1;HIP_VISIBLE_DEVICES=0,1", vec![2, 3]),
        (cards_of(AMD, 1), "CUDA_VISIBLE_DEVICES=0", vec![2]),
        (cards_of(AMD, 1), "CUDA_VISIBLE_DEVICES=;HIP_VISIBLE_DEVICES=0", vec![2]),
        (cards_of(AMD, 1), ALL_OF_SLURMS, vec![2]),
        (cards_of(NVIDIA, 1), ALL_OF_SLURMS, vec![2]),
        (cards_of(INTEL, 0), "ZE_AFFINITY_MASK=0", vec![1]),
        (cards_of(AMD, 2), "SLURM_JOB_GPUS=0,1,2,3;SLURM_STEP_GPUS=2,3", vec![2, 3]),
        (cards_of(AMD, 3), "SLURM_JOB_GPUS=0-2", vec![2, 3, 4]),
        (both_vendors.clone(), "CUDA_VISIBLE_DEVICES=0", vec![2]),
        (both_vendors.clone(), "CUDA_VISIBLE_DEVICES=0;ROCR_VISIBLE_DEVICES=0", vec![2, 3]),
        (both_vendors, "ROCR_VISIBLE_DEVICES=", vec![2]),
        // The job has no GPU.
        (machine(), "CUDA_VISIBLE_DEVICES=", vec![0]),
        (machine(), "CUDA_VISIBLE_DEVICES=-1;SLURM_JOB_GPUS=0,1,2", vec![0]),
        (machine(), "CUDA_VISIBLE_DEVICES=NoDevFiles", vec![0]),
        (cards_of(AMD, 2), "HIP_VISIBLE_DEVICES=-1", vec![0]),
        (cards_of(AMD, 2), "ROCR_VISIBLE_DEVICES=0,1;HIP_VISIBLE_DEVICES=-1", vec![0]),
        (cards_of(AMD, 2), "ROCR_VISIBLE_DEVICES=0,1;CUDA_VISIBLE_DEVICES=", vec![0]),
        (cards_of(AMD, 2), "ROCR_VISIBLE_DEVICES=;CUDA_VISIBLE_DEVICES=0,1", vec![0]),
        (windows, "CUDA_VISIBLE_DEVICES=-1", vec![1]),
        (vec![software()], "CUDA_VISIBLE_DEVICES=-1", vec![0]),
        (vec![software()], "CUDA_VISIBLE_DEVICES=;ROCR_VISIBLE_DEVICES=;SLURM_JOB_GPUS=", vec![0]),
        // The user has asked for the software driver.
        (vec![software()], "CUDA_VISIBLE_DEVICES=0,1;WGPU_ADAPTER_NAME=llvmpipe", vec![0]),
        (vec![software()], "CUDA_VISIBLE_DEVICES=0,1;RINGFOLD_DEVICES=0", vec![0]),
        (vec![adapter("Apple M4", 0, IntegratedGpu, Metal, 0)], "CUDA_VISIBLE_DEVICES=-1", vec![0]),
    ] {
        assert_eq!(cards(&adapters, variables).expect(variables).turns, turns, "{variables}");
    }
}

#[test]
fn any_other_list_is_an_error_that_names_it_and_the_cure() {
    let on_dx12 = [3, 3].map(|bus| adapter("Card", NVIDIA, DiscreteGpu, Dx12, bus)).to_vec();
    for (adapters, variables, cause) in [
        (machine(), "CUDA_VISIBLE_DEVICES=2,3", "index 3 is not among the 3"),
        (machine(), "CUDA_VISIBLE_DEVICES=4,5,6", "index 4 is not among the 3"),
        (machine(), "CUDA_VISIBLE_DEVICES=GPU-8932f937", "(GPU-aa030000)"),
        (machine(), "CUDA_VISIBLE_DEVICES=GPU-aa", "UUID of one card"),
        (machine(), "CUDA_VISIBLE_DEVICES=MIG-aa03", "UUID of one card"),
        (machine(), "CUDA_VISIBLE_DEVICES=0;WGPU_ADAPTER_NAME=iris", "contains \"iris\""),
        (mixed_models(), "CUDA_VISIBLE_DEVICES=1", "not certain"),
        (on_dx12, "CUDA_VISIBLE_DEVICES=1", "not certain"),
        (cards_of(AMD, 2), "ROCR_VISIBLE_DEVICES=1", "not certain"),
        (cards_of(AMD, 2), "HIP_VISIBLE_DEVICES=1;ROCR_VISIBLE_DEVICES=0,1", "not certain"),
        (cards_of(AMD, 2), "CUDA_VISIBLE_DEVICES=0", "not certain"),
        (cards_of(AMD, 2), "ROCR_VISIBLE_DEVICES=GPU-aa02", "UUID of one card"),
        (cards_of(INTEL, 1), "ZE_AFFINITY_MASK=0", "not certain"),
        (cards_of(INTEL, 0), "ZE_AFFINITY_MASK=0.1", "UUID of one card"),
        (machine(), "SLURM_STEP_GPUS=1", "not certain"),
        (machine(), "SLURM_STEP_GPUS=1,1,1", "not certain"),
        (machine(), "SLURM_STEP_GPUS=0-2,5,7", "not certain"),
        (cards_of(NVIDIA, 1), "SLURM_STEP_GPUS=none", "not certain"),
        (machine(), "ROCR_VISIBLE_DEVICES=1;CUDA_VISIBLE_DEVICES=", "no driver shows"),
        (vec![software()], "CUDA_VISIBLE_DEVICES=0,1", "libxext6"),
        (vec![software()], "HIP_VISIBLE_DEVICES=0", "no driver shows"),
        (cards_of(NVIDIA, 0), "SLURM_JOB_GPUS=0", "no driver shows"),
        (cards_of(NVIDIA, 0), "CUDA_VISIBLE_DEVICES=0", "no driver shows"),
        (cards_of(NVIDIA, 0), ALL_OF_SLURMS, "no driver shows"),
        (machine()[1..5].to_vec(), "CUDA_VISIBLE_DEVICES=-1", "no software driver"),
    ] {
        let (variable, list) = variables.split(';').next().unwrap().split_once('=').unwrap();
        let error = error(&adapters, variables);
        for part in [&format!("{variable} is {list:?}"), cause, "set RINGFOLD_DEVICES", "the cards are 0: "] {
            assert!(error.contains(part), "{variables}: {error}");
        }
    }
}

#[test]
fn errors_say_what_to_do() {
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
