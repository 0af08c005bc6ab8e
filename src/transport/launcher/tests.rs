//! Each launcher's variables, and the job that they give.

use std::time::Duration;

use super::{Environment, slurm::first_host};
use crate::Error;

fn with<R>(variables: &str, read: impl Fn(Environment<'_>) -> R) -> R {
    let pairs: Vec<_> = variables.split(';').filter_map(|pair| pair.split_once('=')).collect();
    read(Environment(&|name| pairs.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned())))
}

fn job(variables: &str) -> (usize, usize, Option<usize>, String) {
    let options = with(variables, |environment| environment.tcp_options()).unwrap();
    (options.rank, options.size, options.local_rank, options.address)
}

#[test]
fn each_launcher_describes_a_job() {
    assert_eq!(job(""), (0, 1, None, String::new()));
    assert_eq!(job("SLURM_NTASKS=8;RANK="), (0, 1, None, String::new()));
    assert_eq!(
        job("RINGFOLD_RANK= 1 ;RINGFOLD_WORLD_SIZE=02;RINGFOLD_ADDR=[::1]:9\n"),
        (1, 2, None, "[::1]:9".into())
    );
    assert_eq!(
        job("RANK=3;WORLD_SIZE=4;LOCAL_RANK=1;MASTER_ADDR=::1;MASTER_PORT=29500"),
        (3, 4, Some(1), "[::1]:29501".into())
    );
    assert_eq!(
        job("OMPI_COMM_WORLD_RANK=2;OMPI_COMM_WORLD_SIZE=3;OMPI_COMM_WORLD_LOCAL_RANK=0;RINGFOLD_ADDR=a:1"),
        (2, 3, Some(0), "a:1".into())
    );
    assert_eq!(
        job("PMI_RANK=1;PMI_SIZE=2;MPI_LOCALRANKID=1;RINGFOLD_ADDR=a:1"),
        (1, 2, Some(1), "a:1".into())
    );
    assert_eq!(
        job("JOB_COMPLETION_INDEX=1;RINGFOLD_WORLD_SIZE=2;RINGFOLD_ADDR=job-0.job:7"),
        (1, 2, None, "job-0.job:7".into())
    );
    for rank in ["PMIX_RANK", "PMI_ID"] {
        assert_eq!(
            job(&format!("{rank}=1;RINGFOLD_WORLD_SIZE=2;RINGFOLD_ADDR=a:1")),
            (1, 2, None, "a:1".into())
        );
    }
    assert_eq!(
        job(
            "PMI_ID=1;MV2_COMM_WORLD_RANK=1;MV2_COMM_WORLD_SIZE=2;MV2_COMM_WORLD_LOCAL_RANK=0;RINGFOLD_ADDR=a:1"
        ),
        (1, 2, Some(0), "a:1".into())
    );
    let slurm = "PMIX_RANK=5;PMIX_NAMESPACE=slurm.pmix.3.1;SLURM_PROCID=5;SLURM_NTASKS=6;SLURM_LOCALID=2;SLURM_STEP_NODELIST=node[001,007-015];SLURM_JOB_ID=3;SLURM_STEP_ID=1";
    assert_eq!(job(slurm), (5, 6, Some(2), "node001:20052".into()));
    assert_eq!(
        job(&format!("{slurm};RANK=0;WORLD_SIZE=2;MASTER_ADDR=b;MASTER_PORT=1")),
        (0, 2, None, "b:2".into())
    );
}

#[test]
fn a_partial_or_malformed_set_names_its_variable() {
    for (variables, culprit) in [
        ("RINGFOLD_RANK=0", "RINGFOLD_WORLD_SIZE"),
        ("RINGFOLD_WORLD_SIZE=2", "RINGFOLD_RANK"),
        ("RINGFOLD_ADDR=a:1", "RINGFOLD_RANK"),
        ("RINGFOLD_RANK=0;RINGFOLD_WORLD_SIZE=2", "RINGFOLD_ADDR"),
        ("RINGFOLD_RANK=0;RINGFOLD_WORLD_SIZE=2;RINGFOLD_ADDR=host", "RINGFOLD_ADDR"),
        ("RINGFOLD_RANK=0;RINGFOLD_WORLD_SIZE=2;RINGFOLD_ADDR=::1:80", "RINGFOLD_ADDR"),
        ("RINGFOLD_RANK=-1;RINGFOLD_WORLD_SIZE=2", "RINGFOLD_RANK"),
        ("RINGFOLD_RANK=2;RINGFOLD_WORLD_SIZE=2", "RINGFOLD_RANK"),
        ("RANK=0;WORLD_SIZE=5000", "WORLD_SIZE"),
        ("RANK=0;WORLD_SIZE=2;MASTER_ADDR=a", "MASTER_PORT"),
        ("SLURM_PROCID=0;SLURM_NTASKS=2", "SLURM_STEP_NODELIST"),
        ("SLURM_PROCID=0;SLURM_NTASKS=2;SLURM_STEP_NODELIST=a[1", "SLURM_STEP_NODELIST"),
        ("JOB_COMPLETION_INDEX=0", "RINGFOLD_WORLD_SIZE"),
        ("PMIX_RANK=0", "RINGFOLD_WORLD_SIZE"),
        ("PMI_ID=1;RINGFOLD_ADDR=a:1", "RINGFOLD_WORLD_SIZE"),
        ("MV2_COMM_WORLD_RANK=0", "MV2_COMM_WORLD_SIZE"),
        ("MV2_COMM_WORLD_RANK=0;MV2_COMM_WORLD_SIZE=2", "RINGFOLD_ADDR"),
        ("RANK=0;WORLD_SIZE=1;PMIX_RANK=1", "WORLD_SIZE"),
        (
            "PMIX_RANK=0;PMIX_NAMESPACE=prterun-a@1;SLURM_PROCID=0;SLURM_NTASKS=1;SLURM_STEP_ID=0",
            "RINGFOLD_WORLD_SIZE",
        ),
        (
            "RINGFOLD_RANK=0;RINGFOLD_WORLD_SIZE=2;RINGFOLD_ADDR=a:1;RINGFOLD_ENCRYPTION=of",
            "RINGFOLD_ENCRYPTION",
        ),
        ("RANK=0;WORLD_SIZE=2;MASTER_ADDR=a b;MASTER_PORT=1", "MASTER_ADDR"),
        ("RINGFOLD_RANK=0;RINGFOLD_WORLD_SIZE=2;RINGFOLD_ADDR=a:1;RINGFOLD_BIND=a:9-7", "RINGFOLD_BIND"),
        (
            "RINGFOLD_RANK=0;RINGFOLD_WORLD_SIZE=2;RINGFOLD_ADDR=a:1;RINGFOLD_ADVERTISE=:7",
            "RINGFOLD_ADVERTISE",
        ),
        ("RINGFOLD_LOCAL_RANK=one", "RINGFOLD_LOCAL_RANK"),
        ("RANK=0;WORLD_SIZE=1;PMI_RANK=1;PMI_SIZE=2", "WORLD_SIZE"),
        ("RANK=0;WORLD_SIZE=1;SLURM_PROCID=1;SLURM_NTASKS=2;SLURM_STEP_ID=0", "WORLD_SIZE"),
    ] {
        let error = with(variables, |environment| environment.tcp_options()).unwrap_err();
        assert!(
            matches!(error, Error::Environment { variable, .. } if variable == culprit),
            "{variables}: {error}"
        );
    }
}

#[test]
fn timeouts_are_positive_seconds() {
    let timeout = |text: &str| with(&format!("RINGFOLD_TIMEOUT={text}"), |environment| environment.timeout());
    assert_eq!(timeout(" 1.5 ").unwrap(), Some(Duration::from_millis(1500)));
    assert!(["0", "-1", "5m", "nan", "inf"].iter().all(|text| timeout(text).is_err()));
}

#[test]
fn slurm_host_lists() {
    for (list, first) in
        [("a", "a"), ("a,b[1-2]", "a"), ("r[1-2]n[08-11],x", "r1n08"), ("n[3,5]-ib", "n3-ib")]
    {
        assert_eq!(first_host(list).as_deref(), Some(first));
    }
}

#[test]
fn slurm_outside_a_step_and_under_other_launchers() {
    let batch = "SLURM_PROCID=0;SLURM_LOCALID=0;SLURM_JOB_ID=3";
    for more in
        ["", "SLURM_NTASKS=4", "SLURM_NTASKS=4;RINGFOLD_ADDR=a:1", "SLURM_NTASKS=4;SLURM_STEP_ID=4294967290"]
    {
        assert_eq!(job(&format!("{batch};{more}")), (0, 1, None, String::new()), "{more}");
    }
    let step = "SLURM_PROCID=1;SLURM_NTASKS=2;SLURM_LOCALID=1;SLURM_STEP_NODELIST=a;SLURM_STEP_ID=0;PMI_RANK=1;PMI_SIZE=2";
    assert_eq!(job(step), (1, 2, Some(1), "a:20000".into()));
    assert_eq!(job(&format!("{step};MPI_LOCALRANKID=0;RINGFOLD_ADDR=b:1")), (1, 2, Some(0), "b:1".into()));
}

#[test]
fn a_job_of_one_rank_can_be_asked_for_under_any_launcher() {
    let outer = "OMPI_COMM_WORLD_RANK=1;OMPI_COMM_WORLD_SIZE=2";
    for inner in ["RINGFOLD_RANK=0;RINGFOLD_WORLD_SIZE=1", "RANK=0;WORLD_SIZE=1;TORCHELASTIC_RUN_ID=none"] {
        assert_eq!(job(&format!("{outer};{inner}")).1, 1);
    }
    assert_eq!([job("LOCAL_RANK=2").2, job("LOCAL_RANK=-1").2], [Some(2), None]);
}
