use fatwood_formats::conformance;
use fixed_width_format::Readings;

#[test]
fn it_conforms() -> Result<(), conformance::Failure> {
    conformance::check(&Readings::default(), ["tests/sample.wx"])
}
