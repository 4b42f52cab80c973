find_package(PkgConfig REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET GLOBAL libzip)
add_module(doctor armdyno_measure armdyno_workload PkgConfig::libzip)
