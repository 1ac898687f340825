//! Names the shared library after its ABI's version, so that a program keeps the one it was built for.

fn main() {
    match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("linux") => println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libstar.so.0"),
        Ok("macos") => {
            println!("cargo::rustc-cdylib-link-arg=-Wl,-install_name,@rpath/libstar.dylib")
        }
        _ => {}
    }
}
