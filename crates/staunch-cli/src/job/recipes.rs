//! How each process was started, so that another can be started like it.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::rc::Rc;

use staunch_runtime::growth;

use super::{Job, Program};

/// All that it takes to start one process.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Recipe {
    pub program: Rc<Program>,
    /// `PMI_RANK` and `PMI_SIZE`.
    pub rank: u32,
    pub size: u32,
    pub app_number: u32,
    /// It has the cores of the first process that had its rank.
    pub is_bound: bool,
}

/// A process of any age can be the model of a new one, so what repeats is kept only once.
pub struct Recipes {
    /// Indices into `recipes`.
    by_process: Vec<u32>,
    recipes: Vec<Recipe>,
    spawned: HashMap<Recipe, u32>,
    programs: HashSet<Rc<Program>>,
}

impl Recipes {
    pub fn new(job: &Job) -> Self {
        let programs: Vec<_> = job.programs.iter().cloned().map(Rc::new).collect();
        let size = job.size() as u32;
        let recipe = |(rank, (app_number, _)): (u32, (u32, _))| Recipe {
            program: programs[app_number as usize].clone(),
            rank,
            size,
            app_number,
            is_bound: true,
        };
        Self {
            by_process: (0..size).collect(),
            recipes: (0..).zip(job.ranks()).map(recipe).collect(),
            spawned: HashMap::new(),
            programs: HashSet::new(),
        }
    }

    pub fn of(&self, process: u32) -> &Recipe {
        &self.recipes[self.by_process[process as usize] as usize]
    }

    /// Adds the `size` processes of a request. If that is wrong, their numbers are used up all the same.
    pub fn add(
        &mut self,
        asker: u32,
        wanted: Vec<growth::Program>,
        size: u32,
    ) -> Result<(), String> {
        let (first, stand_in) = (self.by_process.len(), self.by_process[asker as usize]);
        let added = wanted.into_iter().try_for_each(|program| {
            match program {
                growth::Program::Like(model) => {
                    let index = self.by_process[..first].get(model as usize).copied();
                    self.by_process
                        .push(index.ok_or(format!("the job has had no process {model}"))?);
                }
                growth::Program::Command(command) => {
                    let ranks =
                        ((self.by_process.len() - first) as u32..).take(command.count as usize);
                    let (app_number, program) = (command.app_number, self.keep(asker, command));
                    for rank in ranks {
                        let program = program.clone();
                        self.push(Recipe { program, rank, size, app_number, is_bound: false });
                    }
                }
            }
            Ok(())
        });
        self.by_process.resize(first + size as usize, stand_in);
        added
    }

    fn push(&mut self, recipe: Recipe) {
        let index = self.spawned.entry(recipe).or_insert_with_key(|recipe| {
            self.recipes.push(recipe.clone());
            self.recipes.len() as u32 - 1
        });
        self.by_process.push(*index);
    }

    fn keep(&mut self, asker: u32, command: growth::Command) -> Rc<Program> {
        let inherited = self.of(asker).program.environment.iter().cloned();
        // The last value of each name counts, and a long line of descent must not pile up the rest.
        let environment: std::collections::BTreeMap<_, _> =
            inherited.chain(command.environment).collect();
        let program = Rc::new(Program {
            ranks: 0,
            path: command.path,
            arguments: command.arguments,
            environment: environment.into_iter().collect(),
            directory: Some(PathBuf::from(command.directory)),
        });
        self.programs.insert(program.clone());
        self.programs.get(&program).cloned().unwrap_or(program)
    }
}
