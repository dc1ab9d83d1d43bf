"""WebHDFS's REST API over a folder, with one server as name node and data node. Usage: webhdfs PORT FOLDER."""

import asyncio
import shutil
import sys
from pathlib import Path

from tornado import web

PORT, ROOT = int(sys.argv[1]), Path(sys.argv[2], "root")


def file_status(path, suffix=""):
    found = path.stat()
    is_file, changed = path.is_file(), int(found.st_mtime * 1000)
    return {
        "pathSuffix": suffix,
        "type": "FILE" if is_file else "DIRECTORY",
        "length": found.st_size * is_file,
        "owner": "flow",
        "group": "supergroup",
        "permission": "644" if is_file else "755",
        "accessTime": changed,
        "modificationTime": changed,
        "blockSize": is_file << 27,
        "replication": +is_file,
    }


class Files(web.RequestHandler):
    def prepare(self):
        self.name = self.path_args[0] or "/"
        self.file, operation = ROOT / self.name.strip("/"), (self.request.method, self.get_argument("op").upper())
        if self.get_argument("user.name", None) != "flow":
            self.refuse(403, "org.apache.hadoop.security.AccessControlException", "Permission denied")
        if operation not in OPERATIONS:
            self.refuse(400, "java.lang.IllegalArgumentException", 'Invalid value for webhdfs parameter "op"')
        if operation[0] == "GET" and not self.file.exists():
            self.refuse(404, "java.io.FileNotFoundException", f"File does not exist: {self.name}")
        if operation[1] in ("OPEN", "CREATE") and not self.get_argument("datanode", None):
            self.redirect(f"{self.request.full_url()}&datanode=true", status=307)
        else:
            self.finish(OPERATIONS[operation](self))

    def refuse(self, code, java_class, message):
        self.set_status(code)
        error = {"exception": java_class.rpartition(".")[2], "javaClassName": java_class, "message": message}
        raise web.Finish({"RemoteException": error})

    def list_status(self):
        found = [(self.file, "")] if self.file.is_file() else [(each, each.name) for each in self.file.iterdir()]
        return {"FileStatuses": {"FileStatus": [file_status(*each) for each in sorted(found)]}}

    def create(self):
        if self.file.exists() and self.get_argument("overwrite", "false").lower() != "true":
            self.refuse(403, "org.apache.hadoop.fs.FileAlreadyExistsException", f"{self.name} already exists")
        self.file.parent.mkdir(parents=True, exist_ok=True)
        self.file.write_bytes(self.request.body)
        self.set_status(201)

    def rename(self):
        target = ROOT / self.get_argument("destination").strip("/")
        return {"boolean": not target.is_file() and bool(shutil.move(self.file, target))}

    def remove(self):
        existed = self.file.exists()
        shutil.rmtree(self.file) if self.file.is_dir() else self.file.unlink(missing_ok=True)
        return {"boolean": existed}


OPERATIONS = {
    ("GET", "GETFILESTATUS"): lambda request: {"FileStatus": file_status(request.file)},
    ("GET", "LISTSTATUS"): Files.list_status,
    ("GET", "OPEN"): lambda request: request.file.read_bytes(),
    ("PUT", "CREATE"): Files.create,
    ("PUT", "RENAME"): Files.rename,
    ("DELETE", "DELETE"): Files.remove,
}


async def main():
    ROOT.mkdir()
    web.Application([("/webhdfs/v1(/.*)?", Files)]).listen(PORT, "127.0.0.1")
    await asyncio.Event().wait()


asyncio.run(main())
