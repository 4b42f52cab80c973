find_package(OpenSSL REQUIRED)
add_module(util fmt::fmt nlohmann_json::nlohmann_json OpenSSL::Crypto Threads::Threads)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS "ARMDYNO_VERSION=\"${PROJECT_VERSION}\"")
set_source_files_properties(paths.cpp PROPERTIES COMPILE_DEFINITIONS BOOST_DLL_USE_STD_FS)
