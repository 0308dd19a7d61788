//! How each process was started, so that another can be started like it.

use std::collections::HashSet;
use std::path::PathBuf;
use std::rc::Rc;

use staunch_runtime::growth;

use super::{Job, Program};

/// All that it takes to start one process.
#[derive(Clone)]
pub struct Recipe {
    pub program: Rc<Program>,
    /// `PMI_RANK` and `PMI_SIZE`.
    pub rank: u32,
    pub size: u32,
    pub app_number: u32,
    /// It has the cores of the first process that had its rank.
    pub is_bound: bool,
}

pub struct Recipes {
    pub by_process: Vec<Recipe>,
    /// A program that is asked for again and again is kept once.
    programs: HashSet<Rc<Program>>,
}

impl Recipes {
    pub fn new(job: &Job) -> Self {
        let programs: Vec<_> = job.programs.iter().cloned().map(Rc::new).collect();
        let recipe = |(rank, (app_number, _)): (u32, (u32, _))| Recipe {
            program: programs[app_number as usize].clone(),
            rank,
            size: job.size() as u32,
            app_number,
            is_bound: true,
        };
        Self { by_process: (0..).zip(job.ranks()).map(recipe).collect(), programs: HashSet::new() }
    }

    /// One for each of the `size` processes of a request, or what is wrong with it.
    pub fn resolve(
        &mut self,
        asker: u32,
        wanted: Vec<growth::Program>,
        size: u32,
    ) -> Result<Vec<Recipe>, String> {
        let mut recipes = Vec::new();
        for program in wanted {
            match program {
                growth::Program::Like(model) => {
                    let recipe = self.by_process.get(model as usize);
                    recipes
                        .push(recipe.ok_or(format!("the job has had no process {model}"))?.clone());
                }
                growth::Program::Command(command) => {
                    let ranks = (recipes.len() as u32..).take(command.count as usize);
                    let (app_number, program) = (command.app_number, self.keep(asker, command));
                    let recipe = |rank| Recipe {
                        program: program.clone(),
                        rank,
                        size,
                        app_number,
                        is_bound: false,
                    };
                    recipes.extend(ranks.map(recipe));
                }
            }
        }
        Ok(recipes)
    }

    fn keep(&mut self, asker: u32, command: growth::Command) -> Rc<Program> {
        let inherited = self.by_process[asker as usize].program.environment.iter().cloned();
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
