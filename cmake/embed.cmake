file(READ "${INPUT}" bytes HEX)
string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
file(SIZE "${INPUT}" size)
file(WRITE "${OUTPUT}" "#include <string_view>
namespace armdyno::assets { extern const std::string_view ${SYMBOL}{\"${bytes}\", ${size}}; }
")
