"""What XYZ, SDF and PDB files share: lines of atoms and bonds, set in a skeleton of other text."""
