//! The program as it is installed. All of it is in the library, so that a team's own `main` has every command.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    hookonce::App::new().run()
}
