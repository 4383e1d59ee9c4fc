fn main() -> std::process::ExitCode {
    hookonce::App::new().run()
}
