//! A second shader, which runs on the same bytes to be compared with the first.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    path::{Path, PathBuf},
};

use clap::Args;
use ringfold::Result;

use super::{
    binding::{Kind, Slot},
    contents::{Fill, LOW_FLOATS, WIDE_FLOATS},
    difference::{Changes, Difference, Tolerance},
    inputs::{Combination, Pass, Setting, Shape, parse_grid, parse_pass, parse_setting, parse_shape},
    loaded::{Loaded, Loader},
    plan::{Plan, Planner, Program},
    probes,
    reflection::{Shader, list},
    source::Source,
    steering,
};

#[derive(Args)]
pub struct Flags {
    /// Compare what the shader writes with what this reference writes from the same bytes, and time the two in turns.
    #[arg(long, value_name = "FILE.wgsl")]
    pub same_as: Option<PathBuf>,
    /// Leave a binding, such as scratch space, out of that comparison.
    #[arg(long, value_name = "BINDING", requires = "same_as")]
    ignore: Vec<String>,
    /// The reference's entry points, if they are not the shader's.
    #[arg(long, value_name = "NAME[@GRID]", value_parser = parse_pass, value_delimiter = ',')]
    reference_entry: Vec<Pass>,
    /// The reference's threads. By default, the likely numbers are tried until its results are the same.
    #[arg(long, value_name = "N", value_parser = parse_shape)]
    reference_threads: Option<Shape>,
    /// The reference's workgroups.
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = parse_grid)]
    reference_grid: Option<Shape>,
    /// Like --set, for the reference alone.
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_setting)]
    reference_set: Vec<(String, Setting)>,
}

impl Flags {
    pub fn has_grid(&self) -> bool {
        self.reference_threads.or(self.reference_grid).is_some()
    }

    /// `baseline` is a shader that `--baseline` names.
    pub fn path<'a>(&'a self, baseline: Option<&'a Path>) -> Result<Option<&'a Path>> {
        let has_others = self.has_grid() || self.reference_entry.len() + self.reference_set.len() > 0;
        match (self.same_as.as_deref(), baseline) {
            (Some(one), Some(other)) if !crate::bench::files::is_same(one, other) => {
                bail!("--same-as and --baseline name two shaders, and there is one reference")
            }
            (None, None) if has_others => {
                bail!("the --reference flags need --same-as, or a shader as --baseline")
            }
            (one, other) => Ok(one.or(other)),
        }
    }

    /// By default it has the timed shader's passes, if it has those entry points.
    pub fn program(&self, source: Source, timed: &Program) -> Program {
        let own = Shader::new(timed.source.clone(), &[]).ok().filter(|_| timed.passes.is_empty());
        let passes =
            own.map_or(timed.passes.clone(), |only| vec![Pass { entry: only.entry_names(), grid: None }]);
        let has_them =
            Shader::new(source.clone(), &Vec::from_iter(passes.iter().map(|pass| &*pass.entry))).is_ok();
        let passes =
            if !self.reference_entry.is_empty() || !has_them { self.reference_entry.clone() } else { passes };
        Program { source, passes }
    }
}

pub struct Reference<'a> {
    pub flags: &'a Flags,
    pub program: Program,
    pub planner: &'a Planner<'a>,
    pub loader: &'a Loader<'a>,
    pub tolerance: Tolerance,
}

/// What has been seen of the reference's work, by binding.
type Seen = BTreeMap<Slot, (String, Changes)>;

impl Reference<'_> {
    /// `timed` has run once. Returns the reference, and with `--same-as` how many numbers differ.
    pub fn compare(
        &self,
        program: &Program,
        combination: &Combination,
        timed: &mut Loaded,
    ) -> Result<(Loaded, Option<usize>)> {
        let (own, mut loaded, mut difference, mut seen) = self.closest(combination, timed)?;
        if self.flags.same_as.is_none() {
            return Ok((loaded, None));
        }
        let steering =
            [&timed.plan, &loaded.plan].into_iter().flat_map(|plan| steering::inputs(&plan.shader));
        let (steering, mut inputs) = (BTreeSet::from_iter(steering), String::new());
        for (fill, Range { start, end }, integers) in [
            (Fill::Wide(steering.clone()), WIDE_FLOATS, "of any size"),
            (Fill::Low(steering), LOW_FLOATS, "that are 0 or 1"),
        ] {
            if difference.wrong > 0 {
                break;
            }
            let timed_plan = self.planner.plan(program, combination, &fill, None)?;
            let own_plan = self.planner.plan(&self.program, &own, &fill, Some(&timed_plan))?;
            for (each, plan) in [(&mut *timed, &timed_plan), (&mut loaded, &own_plan)] {
                each.write(Some(plan))?;
                each.run()?;
            }
            // Sums of both signs have errors the size of their terms'.
            let tolerance = Tolerance { greatest_scale: f64::INFINITY, ..self.tolerance };
            difference =
                self.difference([(timed, &timed_plan), (&loaded, &own_plan)], tolerance, &mut seen)?;
            timed.write(None)?;
            loaded.write(None)?;
            inputs = format!(
                "; that is with floats from {start} to {end} and integers {integers}, so if it is not meant for those, give --fill a range"
            );
        }
        if difference.wrong == 0
            && let Some(problem) = probes::reads_past_an_end(self.loader, &mut loaded)?
        {
            bail!("{problem}, or the comparison may miss a part of its work");
        }
        match difference.first {
            Some(first) => eprintln!("ringfold: {first}, as in {}{inputs}", self.program.source.name),
            None => self.check_shows_something(&seen, &loaded.plan)?,
        }
        Ok((loaded, Some(difference.wrong)))
    }

    /// The first way to run the reference that gives the same results, or else the one that comes closest.
    fn closest(
        &self,
        combination: &Combination,
        timed: &Loaded,
    ) -> Result<(Combination, Loaded, Difference, Seen)> {
        let mut settings = combination.settings.clone();
        settings.retain(|(name, _)| {
            self.flags.reference_set.iter().all(|(own, _)| !own.eq_ignore_ascii_case(name))
        });
        settings.extend(self.flags.reference_set.iter().cloned());
        let with = |(threads, grid)| Combination {
            threads: Some(threads),
            grid,
            settings: settings.clone(),
            sizes: Vec::new(),
        };
        let plan =
            |own: &Combination| self.planner.plan(&self.program, own, &Fill::Random(None), Some(&timed.plan));
        let probe = plan(&with((timed.plan.threads, Some(Shape::line(1)))))?;
        if let Some((name, _)) = self.flags.reference_set.iter().find(|(name, _)| !probe.label.has(name)) {
            bail!("--reference-set names {name:?}, which {} does not have", self.program.source.name);
        }
        let (mut best, mut failure, mut tried) = (None::<(_, _, Difference, _)>, None, Vec::new());
        for own in self.sizes(combination, &timed.plan, &probe).into_iter().map(with) {
            let plan = match plan(&own) {
                Ok(plan) if tried.contains(&(plan.threads, plan.dispatches.clone())) => continue,
                Ok(plan) => plan,
                Err(error) => {
                    failure.get_or_insert(error);
                    continue;
                }
            };
            tried.push((plan.threads, plan.dispatches.clone()));
            let (loaded, mut seen) = (self.loader.run_once(plan)?, Seen::new());
            let difference =
                self.difference([(timed, &timed.plan), (&loaded, &loaded.plan)], self.tolerance, &mut seen)?;
            // A baseline may be meant to differ, and then the likeliest size is the best.
            let is_closer = |wrong: usize| {
                difference.wrong == 0 || (difference.wrong < wrong && self.flags.same_as.is_some())
            };
            if best.as_ref().is_none_or(|best| is_closer(best.2.wrong)) {
                best = Some((own, loaded, difference, seen));
            }
            if best.as_ref().is_some_and(|best| best.2.wrong == 0) {
                break;
            }
        }
        best.ok_or_else(|| failure.expect("there is a size to try"))
    }

    /// Threads and grids to try, the likeliest first. `own` is the reference's plan on any grid.
    fn sizes(&self, combination: &Combination, timed: &Plan, own: &Plan) -> Vec<(Shape, Option<Shape>)> {
        let threads = timed.threads;
        if self.flags.has_grid() {
            return vec![(self.flags.reference_threads.unwrap_or(threads), self.flags.reference_grid)];
        }
        // The elements of each array that both have: the reference's, and the timed shader's.
        let arrays = own.buffers.iter().filter(|(extent, _)| {
            extent.binding.kind == Kind::Storage && extent.binding.layout.runtime_array().is_some()
        });
        let lens = Vec::from_iter(arrays.filter_map(|(extent, _)| {
            Some((extent.shape.len(), timed.buffers[timed.find(extent.binding.slot)?].0.shape.len()))
        }));
        let scaled = |shape: Shape, (own, other): (usize, usize)| {
            Shape([(shape.0[0] * own).div_ceil(other), shape.0[1], shape.0[2]])
        };
        let mut sizes = Vec::new();
        for ratio in lens.iter().copied().filter(|(own, other)| own != other).chain([(1, 1)]) {
            let dispatched = scaled(timed.dispatches[0].threads(), ratio);
            // On fewer threads, the reference could leave undone just what the timed shader does.
            let covers = timed.dispatches[0].threads().len() >= threads.len();
            let grid = combination
                .grid
                .filter(|_| covers)
                .map(|_| dispatched.zip(own.dispatches[0].workgroup, usize::div_ceil));
            sizes.push((scaled(threads, ratio), grid));
        }
        sizes.push((threads, Some(timed.dispatches[0].grid)));
        let [x, y, z] = threads.0;
        sizes.extend((y > 1).then_some((Shape([y, x, z]), None)));
        sizes.extend(
            BTreeSet::from_iter(lens.iter().map(|own| own.0).chain([threads.len()]))
                .into_iter()
                .map(|len| (Shape::line(len), None)),
        );
        sizes
    }

    /// Both have run once, from the contents of their plans.
    fn difference(
        &self,
        [(timed, timed_plan), (loaded, plan)]: [(&Loaded, &Plan); 2],
        tolerance: Tolerance,
        seen: &mut Seen,
    ) -> Result<Difference> {
        let slot_of = |name: &String| {
            timed_plan
                .shader
                .binding("--ignore", name)
                .or_else(|error| plan.shader.binding("", name).map_err(|_| error))
        };
        let ignored =
            self.flags.ignore.iter().map(|name| Ok(slot_of(name)?.slot)).collect::<Result<Vec<_>>>()?;
        let mut difference = Difference::default();
        for (index, (extent, before)) in
            plan.buffers.iter().enumerate().filter(|(_, (extent, _))| !ignored.contains(&extent.binding.slot))
        {
            let (name, slot) = (&extent.binding.name, extent.binding.slot);
            let other =
                timed_plan.find(slot).filter(|&other| timed_plan.buffers[other].1.len() == before.len());
            let Some(other) = other else {
                if extent.binding.is_written && self.flags.same_as.is_some() {
                    bail!(
                        "{} writes {name}, of {} bytes at {}:{}, and {} has none of that size there; if it is scratch space, give --ignore {name}",
                        plan.shader.source.name,
                        before.len(),
                        slot.0,
                        slot.1,
                        timed_plan.shader.source.name
                    );
                }
                continue;
            };
            // An input that only the timed shader writes must stay as it is.
            if extent.binding.is_written || timed_plan.buffers[other].0.binding.is_written {
                let expected = loaded.read(index)?;
                seen.entry(slot)
                    .or_insert_with(|| (name.clone(), Changes::default()))
                    .1
                    .count(extent, before, &expected);
                difference.add(Difference::between(
                    &timed_plan.buffers[other].0,
                    &timed.read(other)?,
                    &expected,
                    tolerance,
                ));
            }
        }
        Ok(difference)
    }

    fn check_shows_something(&self, seen: &Seen, plan: &Plan) -> Result<()> {
        let all = || seen.values().map(|(_, changes)| changes);
        let has_inputs = !plan.unset.is_empty()
            || plan.shader.bindings.iter().any(|own| own.is_read && !own.is_parameters());
        let problem = match seen.values().find(|(_, changes)| changes.all > 0 && changes.finite == 0) {
            Some((name, _)) => format!("writes only NaN or infinity to {name}"),
            None if all().all(|changes| changes.all == 0) => "changes nothing that is compared".into(),
            None if has_inputs && all().all(|changes| changes.all == changes.zeros) => {
                "writes only zeros".into()
            }
            None => return Ok(()),
        };
        bail!(
            "{} {problem}, so the comparison shows nothing{}",
            self.program.source.name,
            unset_hint(&plan.unset)
        )
    }
}

/// What may have kept a shader from doing its work.
fn unset_hint(unset: &[String]) -> String {
    if unset.is_empty() { String::new() } else { format!("; these were left at 0: {}", list(unset)) }
}
