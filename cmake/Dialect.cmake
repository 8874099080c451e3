# Generates a dialect's C++ with mlir-tblgen and adds it as ${GE_LIBRARY}.
#
#   GE_DIALECT_FILE   the TableGen file
#   GE_DIALECT_NAME   the prefix of its ops
#   GE_DIALECT_CLASS  its C++ class, with the namespace
get_filename_component(folder ${GE_DIALECT_FILE} DIRECTORY)
set(generated)

function(generate output)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${GE_LLVM_PREFIX}/bin/mlir-tblgen ${ARGN} ${GE_DIALECT_FILE}
            -I ${folder} -I ${GE_DIALECTS} -I ${GE_LLVM_PREFIX}/include
            -o ${output} -d ${output}.d
    DEPENDS ${GE_DIALECT_FILE}
    DEPFILE ${output}.d)
  set(generated ${generated} ${CMAKE_BINARY_DIR}/${output} PARENT_SCOPE)
endfunction()

generate(Dialect.h.inc -gen-dialect-decls -dialect=${GE_DIALECT_NAME})
generate(Dialect.cpp.inc -gen-dialect-defs -dialect=${GE_DIALECT_NAME})
generate(Types.h.inc -gen-typedef-decls -typedefs-dialect=${GE_DIALECT_NAME})
generate(Types.cpp.inc -gen-typedef-defs -typedefs-dialect=${GE_DIALECT_NAME})
generate(Ops.h.inc -gen-op-decls)
generate(Ops.cpp.inc -gen-op-defs)

configure_file(${GE_DIALECTS}/Dialect.cpp.in Dialect.cpp @ONLY)
add_library(${GE_LIBRARY} STATIC ${CMAKE_BINARY_DIR}/Dialect.cpp ${generated})
