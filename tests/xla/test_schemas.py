"""Our .proto files name and number their fields as TensorFlow and XLA do."""

import contextlib
import importlib
import pathlib
import re
import subprocess

import tensorflow as tf
from google.protobuf import descriptor_pb2, descriptor_pool
from harness.command import ROOT

for module in [
    "compiler.tf2xla.tf2xla_pb2",
    "compiler.xla.service.hlo_pb2",
    "core.protobuf.config_pb2",
    "core.protobuf.saved_model_pb2",
    "core.protobuf.tpu.dynamic_padding_pb2",
    "core.protobuf.tpu.topology_pb2",
]:
    importlib.import_module(f"tensorflow.{module}")


def upstream(name):
    for package in "tensorflow", "xla", "tensorflow.tpu", "tensorflow.tf2xla":
        with contextlib.suppress(KeyError):
            return descriptor_pool.Default().FindMessageTypeByName(f"{package}.{name}")
    return None


def facts(field):
    """A message or a string may stay bytes, and an enum may be a number."""
    alike = {
        field.TYPE_STRING: field.TYPE_BYTES,
        field.TYPE_MESSAGE: field.TYPE_BYTES,
        field.TYPE_ENUM: field.TYPE_INT32,
    }
    return field.number, alike.get(field.type, field.type), field.label == field.LABEL_REPEATED


def numbers(enum):
    return {(value.name, value.number) for value in enum.values}


def check_against_header(ours):
    """For TPUCompileMetadataProto and its parts, which TensorFlow has in C++ but not in Python."""
    path = pathlib.Path(tf.sysconfig.get_include(), "tensorflow/core/protobuf/tpu")
    name = ours.full_name.removeprefix("trestle.proto.").replace(".", "_")
    header = (path / "compile_metadata.pb.h").read_text()
    body = re.search(rf"^class [^;{{]*\b{name} final.*?^}};", header, re.DOTALL | re.MULTILINE)
    assert body, f"TensorFlow has no {name}"
    for field in ours.fields:
        assert f"k{field.name.title().replace('_', '')}FieldNumber = {field.number}," in body[0]


def test_schemas_agree_with_tensorflow(tmp_path):
    schemas = sorted((ROOT / "proto").glob("*/*.proto"))
    flags = [f"-I{ROOT}/proto", "--include_imports", f"-o{tmp_path}/set"]
    subprocess.run(["protoc", *flags, *schemas], check=True)
    pool = descriptor_pool.DescriptorPool()
    messages = []
    for file in descriptor_pb2.FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file:
        messages += pool.AddSerializedFile(file.SerializeToString()).message_types_by_name.values()

    # Messages pair up by the field that holds them, or else by name.
    held = {field.message_type for message in messages for field in message.fields}
    pairs = [(ours, upstream(ours.name)) for ours in messages if ours not in held]
    for ours, theirs in pairs:  # Grows while it is walked.
        if theirs is None:
            check_against_header(ours)
            parts = [field.message_type for field in ours.fields if field.message_type]
            pairs += [(part, upstream(part.name)) for part in parts]
            continue
        for field in ours.fields:
            other = theirs.fields_by_name.get(field.name)
            assert other, f"{theirs.full_name} has no field {field.name}"
            assert facts(field) == facts(other), field.full_name
            if field.enum_type:
                assert numbers(field.enum_type) <= numbers(other.enum_type), field.full_name
            if field.message_type and (field.message_type, other.message_type) not in pairs:
                pairs.append((field.message_type, other.message_type))
    assert set(messages) <= {ours for ours, _ in pairs}
