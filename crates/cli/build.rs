//! Links the command at a fixed address on Linux. Relocating its 200,000 pointers would be a sixth of a key lookup.
//! Its segments lie on 2 MB bounds, so that `main` can have them mapped in huge pages.

fn main() {
    let target = |key: &str| std::env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    if target("OS") == "linux" && target("ENV") == "gnu" && !target("FEATURE").contains("crt-static") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
        println!("cargo::rustc-link-arg-bins=-Wl,-z,max-page-size=0x200000");
    }
}
