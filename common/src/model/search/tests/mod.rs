mod cases;
mod economy;
mod properties;
mod world;
