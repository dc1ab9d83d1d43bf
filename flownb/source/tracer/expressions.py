"""The tracer's layer for expressions, and for the targets of assignments."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from flownb.source.tracer import known_names as words
from flownb.source.tracer.calls import CallTracer
from flownb.source.tracer.values import DATA, RESULT, Does, Kind, Scope, Value, either


class ExpressionTracer(CallTracer):
    def _each(self, nodes: Iterable[ast.expr | None]) -> list[Value]:
        return [self._evaluate(node) for node in nodes if node]

    def _evaluate(self, node: ast.expr | None, called: bool = False) -> Value:
        match node:
            case None:
                return DATA
            case ast.Constant():
                return Value(text=node.value) if isinstance(node.value, str) else DATA
            case ast.Name():
                value = self._look_up(node.id)
                if value.node and not called:
                    self._escape(value)
                return value
            case ast.Attribute():
                owner = self._evaluate(node.value, called)
                value = self._attribute(owner, node.attr)
                is_property = owner.kind is Kind.INSTANCE and _is_property(value.node)
                return self._enter(value, [owner], {}, self._inside) if is_property else value
            case ast.Call():
                return self._call(node)
            case ast.Subscript():
                value, key = self._each([node.value, node.slice])
                if value.origin == "os.environ":
                    self.effects.environment.add(key.text)
                    return DATA
                return value.item().box() if value.boxed and isinstance(node.slice, ast.Slice) else value.item()
            case ast.List() | ast.Tuple() | ast.Set():
                return either(self._each(node.elts)).box()
            case ast.Dict():
                self._each(node.keys)
                return either(self._each(node.values)).box()
            case ast.JoinedStr():
                parts = self._each(part.value if isinstance(part, ast.FormattedValue) else part for part in node.values)
                self._each(getattr(part, "format_spec", None) for part in node.values)
                text = "".join("{}" if part.text is None else part.text for part in parts)
                return RESULT if either(parts).kind is Kind.RESULT else Value(text=text[:300])
            case ast.Starred():
                return self._evaluate(node.value).item()
            case ast.Await():
                return self._evaluate(node.value)
            case ast.Yield() | ast.YieldFrom() if self._returned:
                self._returned[-1].append(self._evaluate(node.value))
                return DATA
            case ast.NamedExpr():
                self._assign(node.target, value := self._evaluate(node.value))
                return value
            case ast.Lambda():
                self._escape(value := self._function(node))
                return value
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                return self._comprehension(node)
            case ast.IfExp():
                self._evaluate(node.test)
                return either(self._each([node.body, node.orelse]))
            case ast.BoolOp():
                return either(self._each(node.values))
            case ast.BinOp():
                return self._operation(node)
        values = self._each(child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))
        return RESULT if any(value.kind is Kind.RESULT for value in values) else DATA

    def _operation(self, node: ast.BinOp) -> Value:
        operands, left = [], node
        while isinstance(left.left, ast.BinOp) and type(left.left.op) is type(node.op):  # Chains can be very long.
            operands.append(left.right)
            left = left.left
        if isinstance(node.op, ast.RShift | ast.LShift) and self._inside:
            self._wired.update([left.left, left.right, *operands])
        values = self._each([left.left, left.right, *reversed(operands)])
        if isinstance(node.op, ast.Mod) and values[0].text:
            return Value(text=f"{values[0].text}{{}}")
        value = either(values)
        if isinstance(node.op, ast.RShift | ast.LShift) and (value.kind is Kind.PIECE or value.dags or self._inside):
            return self._wire(values)
        is_path = isinstance(node.op, ast.Div) and "Path" in value.origin
        if is_path or (isinstance(node.op, ast.Add | ast.Div) and any(each.text for each in values)):
            text = ("/" if isinstance(node.op, ast.Div) else "").join(each.text or "{}" for each in values)
            return Value(value.kind, value.origin, text, is_client=value.is_client) if is_path else Value(text=text)
        if value.boxed or (isinstance(node.op, ast.Add | ast.BitOr) and value.kind in (Kind.DATA, Kind.PIECE)):
            return value.item().box()  # Lists or dicts that are joined share their items.
        return RESULT if value.kind is Kind.RESULT else DATA

    def _comprehension(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> Value:
        outside, self.scope = self.scope, Scope(parent=self.scope)
        for loop in node.generators:
            self._assign(loop.target, self._evaluate(loop.iter).item())
            self._each(loop.ifs)
        value = self._each([node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt])[-1]
        self.scope = outside
        return value.box()

    def _function(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> Value:
        given = node.args
        pairs = [*zip((*given.posonlyargs, *given.args)[::-1], given.defaults[::-1], strict=False)]
        pairs += [(each, value) for each, value in zip(given.kwonlyargs, given.kw_defaults, strict=True) if value]
        self._defaults[node] = {each.arg: self._evaluate(value) for each, value in pairs}
        # Methods don't see the class's own names.
        return Value(Kind.FUNCTION, node=node, scope=self.scope.parent if self.scope.is_class else self.scope)

    def _assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name():
                self._bind(target.id, value)
            case ast.Tuple() | ast.List():
                for element in target.elts:
                    self._assign(element, value.item())
            case ast.Starred():
                self._assign(target.value, value.box())
            case ast.Attribute():
                owner = self._evaluate(target.value)
                if owner.kind in (Kind.INSTANCE, Kind.CLASS) and owner.scope:
                    owner.scope.names[target.attr] = value
                if isinstance(target.value, ast.Call) and not owner.parts and owner.origin.count("()") == 1:
                    self._set_up(owner.origin, target.attr)  # Nothing but the library holds what the call returned.
                else:
                    self._change(owner, value, target.attr)
            case ast.Subscript():
                self._assign_item(target, value)

    def _assign_item(self, target: ast.Subscript, value: Value) -> None:
        owner, key = self._evaluate(target.value), self._evaluate(target.slice)
        if owner.kind is Kind.INSTANCE and not owner.boxed:
            special = self._attribute(owner, "__delitem__" if isinstance(target.ctx, ast.Del) else "__setitem__")
            self._enter(special, [owner, key, value], {}, self._inside)
        if owner.is_client and not owner.boxed and owner.origin.endswith("()") and not words.is_shared_state(owner):
            self._note(Does.UNCLEAR, owner.origin, target, objects=owner.parts)  # It may be a store, such as Redis.
        else:
            self._change(owner, value, key.text)


def _is_property(node: ast.AST | None) -> bool:
    return any(ast.unparse(each).endswith("property") for each in getattr(node, "decorator_list", ()))
