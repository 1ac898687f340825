//! Run with `STAR_WRITE_HEADER=1` to write the header again.

#[test]
fn the_header_is_what_cbindgen_makes_of_the_source() {
    let config = cbindgen::Config::from_file("cbindgen.toml").unwrap();
    let mut header = Vec::new();
    cbindgen::Builder::new()
        .with_config(config)
        .with_src("src/lib.rs")
        .generate()
        .unwrap()
        .write(&mut header);
    if std::env::var_os("STAR_WRITE_HEADER").is_some() {
        std::fs::write("include/star.h", &header).unwrap();
    }
    assert!(std::fs::read("include/star.h").unwrap() == header, "include/star.h is out of date");
}
